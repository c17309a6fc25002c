#pragma once

#include <glia/cell.hpp>
#include <glia/dist/communicator.hpp>

#include "dist/share.hpp"

#include <functional>

namespace glia::optim {

/// Parameters as one long vector, of which each rank updates an even share.
class Shards {
 public:
  /// Gives the new value of a part of the parameter at `position`.
  using Update =
      std::function<Tensor(std::size_t position, const Tensor& value, const Tensor& gradient)>;

  Shards(std::vector<Parameter> parameters, dist::Communicator ranks);

  const dist::Communicator& ranks() const { return ranks_; }
  /// This rank's elements of a tensor that is shaped like the parameter at `position`.
  Tensor own_part(std::size_t position, const Tensor& whole) const;
  /// Updates this rank's share, and fetches the others'.
  void update(const std::vector<Tensor>& gradients, const Update& updated) const;

 private:
  std::vector<Parameter> parameters_;
  dist::Communicator ranks_;
  /// Where each parameter starts in the vector, and the last ends.
  std::vector<std::int64_t> starts_{0};
};

}  // namespace glia::optim
