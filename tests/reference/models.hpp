#pragma once

#include <glia/nn.hpp>

#include "reference/reference.hpp"

namespace glia::test {

/// A clone of the module that holds the stored state, in the precision under test.
inline nn::Module with_state(const nn::Module& original, const Stored& stored) {
  nn::Module module = original.clone();
  module.to(stored.dtype());
  module.to(stored.device());
  module.load_state({stored.group("state"), module.state().ties});
  return module;
}

inline nn::Module graph_block(nn::Aggregation aggregation, bool residual) {
  const auto network = [](std::int64_t in) { return nn::mlp({in, 3, 2}, nn::Tanh()); };
  return nn::GraphBlock(network(8), network(6), network(6), {aggregation, residual});
}

}  // namespace glia::test
