#pragma once

#include <glia/cell.hpp>
#include <glia/dist/communicator.hpp>

#include <functional>

namespace glia::optim {

/// Parameters in buckets: a large one alone, and small neighbours together. Each rank updates an
/// even share of each bucket, so that no step holds more than a bucket twice.
class Shards {
 public:
  /// Gives the new value of a part of the parameter at `position`.
  using Update =
      std::function<Tensor(std::size_t position, const Tensor& value, const Tensor& gradient)>;

  Shards(std::vector<Parameter> parameters, dist::Communicator ranks);

  const dist::Communicator& ranks() const { return ranks_; }
  /// This rank's elements of a tensor that is shaped like the parameter at `position`.
  Tensor own_part(std::size_t position, const Tensor& whole) const;
  std::int64_t own_size(std::size_t position) const;
  /// Updates this rank's share, and fetches the others'.
  void update(const std::vector<Tensor>& gradients, const Update& updated) const;

 private:
  struct Bucket {
    std::size_t first;
    std::size_t end;
    std::int64_t elements = 0;
  };
  struct Place {
    std::size_t bucket;
    std::int64_t start;
  };

  /// Where this rank's elements of a parameter start and end.
  std::pair<std::int64_t, std::int64_t> own_range(std::size_t position) const;

  std::vector<Parameter> parameters_;
  dist::Communicator ranks_;
  std::vector<Bucket> buckets_;
  /// By parameter.
  std::vector<Place> places_;
};

}  // namespace glia::optim
