#include "data/runs.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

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
  for (const Run& run : runs) add(run);
}

Runs Runs::listed(std::vector<std::int64_t> samples) {
  Runs runs;
  runs.size_ = std::ssize(samples);
  runs.list_ = std::make_shared<const std::vector<std::int64_t>>(std::move(samples));
  return runs;
}

void Runs::add(const Run& run) {
  if (run.size == 0) return;
  if (entries_.use_count() != 1)
    entries_ = std::make_shared<std::vector<Entry>>(entries_ ? *entries_ : std::vector<Entry>());
  const std::int64_t start = std::exchange(size_, size_ + run.size);
  if (!entries_->empty()) {
    Entry& last = entries_->back();
    const std::int64_t gap = run.first - last.first;
    const std::int64_t span = last.bits == 0 ? start - last.start : std::bit_width(last.bits);
    if (last.bits == 0 && gap == span) return;
    if (gap >= span && gap + run.size <= 64) {
      if (last.bits == 0) last.bits = (1ULL << span) - 1;
      last.bits |= ((1ULL << run.size) - 1) << gap;
      return;
    }
  }
  entries_->push_back({run.first, start, 0});
}

std::int64_t Runs::end_of(std::size_t entry) const {
  return entry + 1 < entries_->size() ? (*entries_)[entry + 1].start : size_;
}

std::vector<std::int64_t> Runs::at(Dataset::Indices positions) const {
  std::vector<std::int64_t> samples(positions.size());
  if (list_) {
    std::ranges::transform(positions, samples.begin(), [&](auto i) { return (*list_)[i]; });
    return samples;
  }
  // What is left of the entry that had the last position, since the next is mostly near.
  Entry rest{0, 0, 0};
  std::int64_t end = 0;
  std::ranges::transform(positions, samples.begin(), [&](std::int64_t position) {
    if (position < rest.start || position >= end) {
      const auto entry = std::ranges::upper_bound(*entries_, position, {}, &Entry::start) - 1;
      rest = *entry;
      end = end_of(entry - entries_->begin());
    }
    if (rest.bits == 0) return rest.first + position - rest.start;
    for (; rest.start < position; ++rest.start) rest.bits &= rest.bits - 1;
    return rest.first + std::countr_zero(rest.bits);
  });
  return samples;
}

Runs Runs::at(const Runs& positions) const {
  if (positions.list_) return listed(at(*positions.list_));
  Runs chosen;
  if (entries_ && entries_->size() == 1 && entries_->front().bits == 0) {
    const std::int64_t first = entries_->front().first;
    if (first == 0) return positions;
    positions.visit([&](const Run& run) { chosen.add({first + run.first, run.size}); });
    return chosen;
  }
  for (const Run& piece : cut_into({0, positions.size()}, 1 << 16)) {
    for (const std::int64_t sample : at(positions.at(piece.indices()))) chosen.add({sample, 1});
  }
  return chosen;
}

Dataset Runs::of(const Dataset& whole) const {
  Dataset part(size(), [whole, chosen = *this](Dataset::Indices local) {
    return whole.batch(chosen.at(local));
  });
  part.is_plain_ = whole.is_plain_;
  return whole.streaming() ? part.streamed(*whole.streaming()) : part;
}

void Runs::visit(const std::function<void(const Run&)>& each) const {
  for (std::int64_t i = 0; list_ && i < size_; ++i) each({(*list_)[i], 1});
  for (std::size_t i = 0; entries_ && i < entries_->size(); ++i) {
    auto [first, start, bits] = (*entries_)[i];
    if (bits == 0) each({first, end_of(i) - start});
    while (bits != 0) {
      const int gap = std::countr_zero(bits);
      each({first + gap, std::countr_one(bits >> gap)});
      // The carry clears the lowest run.
      bits &= bits + (1ULL << gap);
    }
  }
}

Runs Runs::sorted() const {
  if (entries_ && std::ranges::is_sorted(*entries_, {}, &Entry::first)) {
    // An entry may also lie in the gaps of the one before.
    std::int64_t next = 0;
    visit([&](const Run& run) { next = run.first < next ? INT64_MAX : run.end(); });
    if (next != INT64_MAX) return *this;
  }
  std::vector<Run> runs;
  visit([&](const Run& run) { runs.push_back(run); });
  std::ranges::sort(runs, {}, &Run::first);
  return Runs(runs);
}

std::int64_t Runs::count_before(std::int64_t sample) const {
  if (!entries_) return 0;
  const auto next = std::ranges::lower_bound(*entries_, sample, {}, &Entry::first);
  if (next == entries_->begin()) return 0;
  const auto& [first, start, bits] = next[-1];
  const std::int64_t gap = sample - first, end = end_of(next - entries_->begin() - 1);
  if (bits == 0 || gap >= 64) return bits == 0 ? std::min(start + gap, end) : end;
  return start + std::popcount(bits & ((1ULL << gap) - 1));
}

Run Runs::positions_in(const Run& run) const {
  const std::int64_t first = count_before(run.first);
  return {first, count_before(run.end()) - first};
}

Runs Runs::without(const Runs& other) const {
  if (other.size() == 0) return *this;
  Runs rest;
  visit([&](const Run& whole) {
    // Halving finds the ends of long runs in few steps.
    const auto add_rest = [&](const auto& self, const Run& run) -> void {
      const std::int64_t taken = other.positions_in(run).size, half = run.size / 2;
      if (taken == 0) rest.add(run);
      if (taken == 0 || taken == run.size) return;
      self(self, {run.first, half});
      self(self, {run.first + half, run.size - half});
    };
    add_rest(add_rest, whole);
  });
  return rest;
}

}  // namespace glia::io
