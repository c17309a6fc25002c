#pragma once

#include <glia/dist/communicator.hpp>

#include <algorithm>

namespace glia::dist {

/// One part of `count` items that are dealt out evenly, in runs.
struct Share {
  Share(std::int64_t count, std::int64_t part, std::int64_t parts)
      : first(count / parts * part + std::min(part, count % parts)),
        size(count / parts + (part < count % parts ? 1 : 0)) {}
  Share(std::int64_t count, const Communicator& ranks) : Share(count, ranks.rank(), ranks.size()) {}

  std::int64_t end() const { return first + size; }
  /// The size of each part's.
  static Shape sizes(std::int64_t count, int parts) {
    Shape all;
    for (int part = 0; part < parts; ++part) all.push_back(Share(count, part, parts).size);
    return all;
  }

  std::int64_t first;
  std::int64_t size;
};

}  // namespace glia::dist
