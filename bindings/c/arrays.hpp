#pragma once

#include <glia/glia.h>

#include "train/job/column.hpp"
#include "train/schema.hpp"

#include <span>

// A caller's arrays as a model's variables.
namespace glia::c {

using Arrays = std::span<const glia_array>;

/// Throws unless there is at least one, and each can be read.
Arrays checked_arrays(const glia_array* arrays, int count, const char* what);

/// Stands for all of a side's variables.
constexpr std::int64_t all_variables = -1;

/// An array that fits the variable of this number.
struct Bound {
  /// Some of its samples, in place.
  Tensor rows(std::int64_t first, std::int64_t count) const;

  const glia_array* array;
  std::int64_t variable;
  /// Of one sample.
  const Shape* shape;
};

/// Throws if an output overlaps any other array.
void require_apart(const std::vector<Bound>& inputs, const std::vector<Bound>& outputs);

/// The number of the variable that the array names, or `all_variables`.
std::int64_t variable_of(const glia_array& array, const Side& side, const char* role);
bool has_shape_of_rank(const glia_array& array, std::size_t rank);
/// Throws unless they give each variable once.
void sort_each_once(std::span<Bound> added, const Side& side, const char* role);

/// Throws unless the array fits the variable that it names, and has so many samples.
Bound bind(const glia_array& array, const Side& side, const char* role, std::int64_t samples);
/// Adds arrays that give each variable once to `bound`, in the order of the variables.
void bind_all(Arrays arrays, const Side& side, const char* role, std::int64_t samples,
              std::vector<Bound>& bound);

/// From a tensor for each of the arrays that `bind_all` found.
Tensor joined(const Side& side, const std::vector<Tensor>& parts);
/// The reverse, as a row for each sample with one variable after another. A model may have them
/// interleaved.
Tensor in_line(const Side& side, const Tensor& values);

/// For the checks that jobs make of their data.
job::Column column_of(const Tensor& values, const char* name);

}  // namespace glia::c
