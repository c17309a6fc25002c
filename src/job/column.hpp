#pragma once

#include "data/sample_array.hpp"

#include <glia/dist/communicator.hpp>

#include <string>
#include <vector>

namespace glia::job {

/// All samples of a variable, as its files have them.
struct Column {
  Field field;
  /// The file or pattern, and the variable in it. That is empty for files with just one array.
  std::string path;
  std::string variable;
  /// What tells the first file from others, whatever path or link leads to it.
  std::string first_file;
  bool is_in_table = false;
  /// Whether the job has given the field its name.
  bool is_renamed = false;
  /// Whether the job names only its file.
  bool is_default = false;
  /// If it is repeated along some sample dimensions or for each file: the others, which it has.
  std::optional<Names> own_dims = {};
  std::vector<io::FileCount> counts = {};
  /// Undefined for text labels, and without rows while they are `stored`.
  Tensor values = {};
  /// A missing one is empty.
  std::vector<std::string> labels = {};
  /// Null once the samples are in memory.
  std::shared_ptr<const io::SampleArray> stored = {};
  /// They share the work of checking stored samples.
  dist::Communicator ranks = {};
  /// What `rows` makes of the values, if anything.
  std::function<Tensor(const Tensor&)> convert = {};

  // What `scan` finds.
  std::int64_t missing_values = 0;
  std::uint64_t checksum = 0;

  Shape shape() const;
  /// "data.csv: 'speed'"
  std::string origin() const;
  void load();
  Tensor rows(Dataset::Indices indices) const;

  /// As `io::place_of`.
  std::string place(std::int64_t sample, std::optional<std::int64_t> element = {}) const;

  /// Calls `each` with some of the chosen samples at a time, and with their numbers. Between them,
  /// the ranks see all.
  void visit(const io::Runs& chosen,
             const std::function<void(const Tensor&, Dataset::Indices)>& each) const;
  /// The sum of what the ranks have counted so, which wraps around.
  std::uint64_t total(std::uint64_t own) const;
  /// Throws, with its place, for a value among such samples that `wanted` cannot hold, but for NaN.
  void require_valid(const Field& wanted, const Tensor& part, Dataset::Indices samples) const;
};

/// A sum over samples with these numbers, so that it is the same however they are read.
std::uint64_t hash_samples(const Tensor& samples, Dataset::Indices numbers);

}  // namespace glia::job
