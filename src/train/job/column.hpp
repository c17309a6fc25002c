#pragma once

#include "dist/share.hpp"
#include "io/stored_array.hpp"

#include <string>
#include <vector>

namespace glia::job {

/// All samples of a variable, as its file has them.
struct Column {
  /// Samples that are read only when a rank needs them.
  struct Stored {
    io::StoredArray array;
    /// Those that this rank checks.
    dist::Share own;
  };

  std::string name;
  /// The file, and the variable in it. That is empty for a file with just one array.
  std::string path;
  std::string variable;
  /// Whether the name comes from a table's header.
  bool named = false;
  /// Undefined for text labels, and without rows if they are stored.
  Tensor values = {};
  std::vector<std::string> labels = {};
  std::optional<Stored> stored = {};

  Shape shape() const;
  /// "data.csv: 'speed'"
  std::string origin() const;
  Tensor rows(Dataset::Indices indices) const;
  /// Calls `check` with runs of samples and the position of the first. What it throws names this
  /// column. Between them, the ranks see all samples.
  void check_each(const std::function<void(const Tensor&, std::int64_t first)>& check) const;
};

/// Calls `visit` with the indices of a share, at most `length` at a time.
void for_each_run(const dist::Share& share, std::int64_t length,
                  const std::function<void(Dataset::Indices)>& visit);

}  // namespace glia::job
