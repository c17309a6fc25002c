#pragma once

#include <glia/random.hpp>

namespace glia {

/// Takes back the random numbers that were drawn while it lived.
class Rewind {
 public:
  explicit Rewind(const Generator& generator) : state_(generator.state()), saved_(state_.value()) {}
  ~Rewind() { state_.assign(saved_); }
  Rewind(const Rewind&) = delete;
  Rewind& operator=(const Rewind&) = delete;

 private:
  Buffer state_;
  Tensor saved_;
};

}  // namespace glia
