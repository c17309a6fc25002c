#pragma once

#include "ops/random.hpp"

namespace glia::cpu {

/// The numbers in [0, 1) that a stream has for the elements from `first` on of a tensor of `shape`.
template <class T>
void draw_uniform(T* out, std::int64_t count, const ir::Stream& stream, const Shape& shape,
                  std::int64_t first);

}  // namespace glia::cpu
