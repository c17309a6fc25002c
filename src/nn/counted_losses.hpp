#pragma once

#include "ir/trace.hpp"

#include <utility>

namespace glia::nn {

/// While it lives, it lists each mean that `LossTerm::value` takes on this thread.
class CountedLosses {
 public:
  CountedLosses() : outer_(std::exchange(innermost_, this)) {}
  ~CountedLosses() { innermost_ = outer_; }
  CountedLosses(const CountedLosses&) = delete;
  CountedLosses& operator=(const CountedLosses&) = delete;

  static void note(const Tensor& mean, const Tensor& count) {
    if (innermost_ == nullptr || innermost_->trace_ != ir::Trace::current()) return;
    innermost_->means.push_back(mean);
    innermost_->counts.push_back(count);
  }

  ir::Tensors means, counts;

 private:
  static inline thread_local CountedLosses* innermost_ = nullptr;

  CountedLosses* outer_;
  const ir::Trace* trace_ = ir::Trace::current();
};

}  // namespace glia::nn
