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
  std::vector<io::FileCount> counts = {};
  /// Undefined for text labels, and without rows while they are `stored`.
  Tensor values = {};
  /// A missing one is empty.
  std::vector<std::string> labels = {};
  /// Null once the samples are in memory.
  std::shared_ptr<const io::SampleArray> stored = {};
  /// They share the work of checking stored samples.
  dist::Communicator ranks = {};

  // What `scan` finds.
  std::int64_t missing_values = 0;
  std::uint64_t checksum = 0;

  Shape shape() const;
  /// "data.csv: 'speed'"
  std::string origin() const;
  void load();
  Tensor rows(Dataset::Indices indices) const;

  /// Calls `visit` with runs of samples, and the position of the first among all and in its file.
  /// What it throws names that file. Between them, the ranks see all samples.
  void visit_runs(
      const std::function<void(const Tensor&, std::int64_t, std::int64_t)>& visit) const;
};

}  // namespace glia::job
