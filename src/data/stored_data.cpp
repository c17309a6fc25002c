#include "core/fail.hpp"
#include "data/sample_array.hpp"
#include "signature/match.hpp"

#include <glia/stored_data.hpp>

#include <algorithm>

namespace glia {

StoredVariable::StoredVariable(const std::string& pattern, const std::string& name,
                               const StoredOptions& options) {
  const io::FileSet files(pattern, io::matching_files(pattern), options.table);
  array_ = std::make_shared<const io::SampleArray>(files, files.find(name), options.sample_dims);
}

const Shape& StoredVariable::shape() const { return array_->shape(); }
DType StoredVariable::dtype() const { return array_->dtype(); }
Tensor StoredVariable::read() const { return read(0, shape()[0]); }

Tensor StoredVariable::read(std::int64_t first, std::int64_t count) const {
  return array_->read({first, count});
}

// GCC does not apply the header's visibility to a friend.
[[gnu::visibility("default")]] Dataset open_dataset(
    const std::vector<std::pair<std::string, StoredVariable>>& variables) {
  if (variables.empty()) fail("open_dataset: there are no variables");
  const io::SampleArray& first = *variables[0].second.array_;
  std::int64_t sample_bytes = 0, chunk = 1;
  io::SamplePairing pairing;
  for (const auto& [name, variable] : variables) {
    pairing.add(variable.array_->counts());
    require_same_grid(fmt::format("'{}'", name), variable.array_->field().axes,
                      fmt::format("'{}'", variables[0].first), first.field().axes);
    sample_bytes += variable.array_->sample_bytes();
    chunk = std::max(chunk, variable.array_->chunk());
  }
  const Dataset data(first.shape()[0], [variables](Dataset::Indices indices) {
    Batch batch;
    for (const auto& [name, variable] : variables)
      batch.set(name, variable.array_->gather(indices));
    return batch;
  });
  return data.streamed(io::usual_streaming(sample_bytes, chunk));
}

}  // namespace glia
