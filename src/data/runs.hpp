#pragma once

#include <glia/data.hpp>

#include "core/private_api.hpp"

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

/// A choice of samples that takes no memory for each.
class Runs {
 public:
  explicit Runs(const std::vector<Run>& runs);

  std::int64_t size() const { return starts_.back(); }
  /// Which sample stands at a position of the choice.
  std::int64_t operator[](std::int64_t position) const;
  /// As `Dataset::subset`.
  Dataset of(const Dataset& whole) const;

 private:
  std::vector<std::int64_t> firsts_;
  /// Where each run starts in the choice, and the last ends.
  std::vector<std::int64_t> starts_{0};
};

}  // namespace glia::io
