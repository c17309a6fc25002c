#include "core/fail.hpp"
#include "data/broadcast.hpp"
#include "data/split.hpp"
#include "signature/match.hpp"

#include <glia/stored_data.hpp>

#include <algorithm>

namespace glia {
namespace {

io::Keys stored_keys(const std::shared_ptr<const io::SampleArray>& array, const Dataset& data) {
  io::require_key_for_each(array->shape(), data);
  return {array->field(), [array](Dataset::Indices indices) { return array->gather(indices); }};
}

}  // namespace

StoredVariable::StoredVariable(const std::string& pattern, const std::string& name,
                               const StoredOptions& options) {
  const io::FileSet files(pattern, io::matching_files(pattern), options.table);
  array_ = std::make_shared<const io::SampleArray>(files, files.find(name), options.sample_dims);
}

StoredVariable StoredVariable::beside(const std::string& pattern, const std::string& name,
                                      const std::vector<std::string>& within) const {
  const io::FileSet files(pattern, io::matching_files(pattern), {});
  io::BesideOptions options{within};
  for (const Signature::Axis& axis : array_->field().axes) options.within.push_back(axis.name);
  StoredVariable other = *this;
  other.array_ = io::open_beside(array_->counts(), files, files.find(name), options);
  require_same_grid(files.first().origin(name), other.array_->field().axes,
                    array_->counts()[0].origin, array_->field().axes);
  return other;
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
    chunk = std::max(chunk, variable.array_->alignment());
  }
  const Dataset data(first.shape()[0], [variables](Dataset::Indices indices) {
    Batch batch;
    for (const auto& [name, variable] : variables)
      batch.set(name, variable.array_->gather(indices));
    return batch;
  });
  return data.streamed(io::usual_streaming(sample_bytes, chunk));
}

[[gnu::visibility("default")]] DataSplit group_split(const Dataset& data,
                                                     const StoredVariable& groups, double fraction,
                                                     const Generator& generator) {
  return io::split_groups(io::all_samples(data.size()), stored_keys(groups.array_, data), fraction,
                          &generator)
      .of(data);
}

[[gnu::visibility("default")]] DataSplit range_split(const Dataset& data,
                                                     const StoredVariable& values, double least,
                                                     double most) {
  return io::split_range(data.size(), stored_keys(values.array_, data), {least, most}).of(data);
}

[[gnu::visibility("default")]] DataSplit date_split(const Dataset& data,
                                                    const StoredVariable& times,
                                                    const std::string& first,
                                                    const std::string& last) {
  const io::Keys keys = stored_keys(times.array_, data);
  return io::split_range(data.size(), keys, io::dates_between(keys.field, first, last)).of(data);
}

}  // namespace glia
