#include "data/runs.hpp"

#include <algorithm>
#include <numeric>

namespace glia::io {

std::vector<std::int64_t> Run::indices() const {
  std::vector<std::int64_t> all(size);
  std::iota(all.begin(), all.end(), first);
  return all;
}

std::vector<Run> cut_into(const Run& whole, std::int64_t length) {
  std::vector<Run> runs;
  for (std::int64_t first = whole.first; first < whole.end(); first = runs.back().end()) {
    runs.push_back({first, std::min(length, whole.end() - first)});
  }
  return runs;
}

Runs::Runs(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    firsts_.push_back(run.first);
    starts_.push_back(starts_.back() + run.size);
  }
}

std::int64_t Runs::operator[](std::int64_t position) const {
  const auto run = std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
  return firsts_[run] + position - starts_[run];
}

Dataset Runs::of(const Dataset& whole) const {
  const auto chosen = std::make_shared<const Runs>(*this);
  Dataset part(size(), [whole, chosen](Dataset::Indices local) {
    std::vector<std::int64_t> global(local.size());
    std::ranges::transform(local, global.begin(), [&](auto i) { return (*chosen)[i]; });
    return whole.batch(global);
  });
  part.is_plain_ = whole.is_plain_;
  return whole.streaming() ? part.streamed(*whole.streaming()) : part;
}

}  // namespace glia::io
