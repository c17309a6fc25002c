#pragma once

#include <glia/data.hpp>

#include "core/private_api.hpp"

#include <array>
#include <memory>

namespace glia::io {

/// Neighbouring samples.
struct GLIA_PRIVATE_API Run {
  std::int64_t end() const { return first + size; }
  std::vector<std::int64_t> indices() const;

  std::int64_t first;
  std::int64_t size;
};

/// `whole` cut into runs of `length`, and the rest.
std::vector<Run> cut_into(const Run& whole, std::int64_t length);

/// A choice of samples. A run of any length takes a few bytes, and so do 64 neighbours of which
/// some are chosen. Copies share them.
class GLIA_PRIVATE_API Runs {
 public:
  Runs() = default;
  explicit Runs(const std::vector<Run>& runs);
  /// Single samples in any order.
  static Runs listed(std::vector<std::int64_t> samples);
  void add(const Run& run);

  std::int64_t size() const { return size_; }
  /// Which samples stand at these positions of the choice.
  std::int64_t operator[](std::int64_t position) const { return at(std::array{position})[0]; }
  std::vector<std::int64_t> at(Dataset::Indices positions) const;
  Runs at(const Runs& positions) const;
  /// As `Dataset::subset`.
  Dataset of(const Dataset& whole) const;
  /// Calls `each` with the samples in their order. Runs may adjoin.
  void visit(const std::function<void(const Run&)>& each) const;
  Runs sorted() const;

  // These need sorted choices.
  /// How many of the chosen samples come before this one.
  std::int64_t count_before(std::int64_t sample) const;
  bool contains(std::int64_t sample) const {
    return count_before(sample + 1) > count_before(sample);
  }
  /// The positions of the samples that lie in `run`.
  Run positions_in(const Run& run) const;
  Runs without(const Runs& other) const;
  Runs shared_with(const Runs& other) const { return without(without(other)); }

 private:
  struct Entry {
    /// Its first sample, and the position of that in the choice.
    std::int64_t first, start;
    /// Which of the 64 samples from `first` on it has, or 0 for a plain run.
    std::uint64_t bits;
  };

  std::int64_t end_of(std::size_t entry) const;

  /// One of the two is null.
  std::shared_ptr<std::vector<Entry>> entries_;
  std::shared_ptr<const std::vector<std::int64_t>> list_;
  std::int64_t size_ = 0;
};

inline Runs all_samples(std::int64_t count) { return Runs({{0, count}}); }

}  // namespace glia::io
