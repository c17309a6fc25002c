#pragma once

#include "data/runs.hpp"
#include "signature/fields.hpp"

#include <cmath>

// Choosing samples, and holding some out. None of it lists the samples of streamed data.
namespace glia::io {

struct Split {
  DataSplit of(const Dataset& data) const { return {rest.of(data), held_out.of(data)}; }

  Runs rest, held_out;
};

/// As `random_split`. Streamed data have a `block`, and others 0.
Split split_at_random(std::int64_t samples, double fraction, std::int64_t block,
                      const Generator& generator);
Split split_off_tail(std::int64_t samples, double fraction);

/// With both ends.
struct Range {
  bool contains(double x) const { return x >= least && x <= most; }
  /// So that 0.1 takes in the 0.1 of a float32 variable.
  Range rounded_to(DType dtype) const;

  double least = -HUGE_VAL, most = HUGE_VAL;
};

/// A number for each sample, such as its time. NaN is missing.
struct Keys {
  /// Calls `each` with the chosen samples and their numbers, some thousands at a time.
  void visit(const Runs& chosen,
             const std::function<void(Dataset::Indices, std::span<const double>)>& each) const;
  /// From the least to the greatest, or NaN.
  Range range(const Runs& chosen) const;
  /// "'time' from 2000-01-01 to 2009-12-31"
  std::string extent(const Runs& chosen) const;

  /// Its name and dtype, and the units, the calendar or the classes that say what a number means.
  Field field;
  std::function<Tensor(Dataset::Indices)> read;
};

/// Throws unless an array of this shape has one number for each sample.
void require_key_for_each(const Shape& keys, const Dataset& data);

/// From the start of one year, month, day or the like to the end of another. An empty one leaves
/// that side open. Throws unless the field has dates.
Range dates_between(const Field& times, const std::string& first, const std::string& last);

/// Those of the chosen samples whose keys pass a test.
Runs select(const Runs& chosen, const Keys& keys, const std::function<bool(double)>& passes);
/// Throws if a part would be empty.
Split split_range(std::int64_t samples, const Keys& keys, const Range& range);

/// The keys of the chosen samples, once each and rising. Throws for one that is missing.
std::vector<double> distinct_keys(const Runs& chosen, const Keys& keys);
/// Holds out a fraction of the groups of chosen samples that share a key: at random, or without a
/// generator those with the greatest keys.
Split split_groups(const Runs& chosen, const Keys& keys, double fraction,
                   const Generator* generator);

}  // namespace glia::io
