#pragma once

#include "cpu/routines.hpp"
#include "ops/random.hpp"

namespace glia::cpu {

/// The numbers in [0, 1) that a stream has for the elements of a tensor.
template <class T>
class Uniform {
 public:
  explicit Uniform(const Shape& shape)
      : per_sample_(shape.empty() ? 0 : shape.range(1, shape.size()).numel()) {}

  void fill(T* out, const ir::Stream& stream, Range positions) const {
    draw_(out, positions.size(), stream.seed, stream.draw,
          stream.first_sample * per_sample_ + positions.begin);
  }

 private:
  std::uint64_t per_sample_;
  Draw<T> draw_ = draw_for<T>();
};

}  // namespace glia::cpu
