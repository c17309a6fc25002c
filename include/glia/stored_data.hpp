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

  const Shape& shape() const;
  DType dtype() const;
  Tensor read() const;
  Tensor read(std::int64_t first, std::int64_t count) const;

 private:
  friend Dataset open_dataset(const std::vector<std::pair<std::string, StoredVariable>>& variables);
  std::shared_ptr<const io::SampleArray> array_;
};

/// A streamed data set whose batches hold these variables. Throws unless each has the same number
/// of samples in each file.
Dataset open_dataset(const std::vector<std::pair<std::string, StoredVariable>>& variables);

}  // namespace glia

#pragma GCC visibility pop
