#pragma once

#include <glia/data.hpp>
#include <glia/files.hpp>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace io {
class SampleArray;
}

struct StoredOptions {
  /// The dimensions along which the samples lie, each a name or an axis' number: {"time", "2"}.
  /// The last varies fastest. Without any, it is the first axis.
  std::vector<std::string> sample_dims = {};
  TableOptions table = {};
};

/// A variable that stays in its files, seen as one tensor with the samples along its first axis.
/// Threads may share it.
class StoredVariable {
 public:
  /// `pattern` is a path, or has `*`, `?` or `[...]` as in a shell. The files are taken in sorted
  /// order. Without a `name`, each must hold one array.
  explicit StoredVariable(const std::string& pattern, const std::string& name = "",
                          const StoredOptions& options = {});

  /// Another variable or a coordinate for the same samples, which is repeated along the sample
  /// dimensions that it lacks, without a copy. It comes from one file, or from one for each of this
  /// variable's. Its other dimensions must be this variable's, or be named `within` a sample.
  StoredVariable beside(const std::string& pattern, const std::string& name,
                        const std::vector<std::string>& within = {}) const;

  const Shape& shape() const;
  DType dtype() const;
  Tensor read() const;
  Tensor read(std::int64_t first, std::int64_t count) const;

 private:
  friend Dataset open_dataset(const std::vector<std::pair<std::string, StoredVariable>>& variables);
  friend DataSplit group_split(const Dataset& data, const StoredVariable& groups, double fraction,
                               const Generator& generator);
  friend DataSplit range_split(const Dataset& data, const StoredVariable& values, double least,
                               double most);
  friend DataSplit date_split(const Dataset& data, const StoredVariable& times,
                              const std::string& first, const std::string& last);
  std::shared_ptr<const io::SampleArray> array_;
};

/// A streamed data set whose batches hold these variables. Throws unless each has the same number
/// of samples in each file.
Dataset open_dataset(const std::vector<std::pair<std::string, StoredVariable>>& variables);

/// As those in <glia/data.hpp>, by a variable that stays in its files.
DataSplit group_split(const Dataset& data, const StoredVariable& groups, double fraction,
                      const Generator& generator = default_generator());
DataSplit range_split(const Dataset& data, const StoredVariable& values, double least, double most);
/// Holds out the times from the start of `first` to the end of `last`, as in "2009" and "2010-06".
/// An empty one leaves that side open.
DataSplit date_split(const Dataset& data, const StoredVariable& times, const std::string& first,
                     const std::string& last);

}  // namespace glia

#pragma GCC visibility pop
