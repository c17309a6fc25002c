#pragma once

#include "ir/primitive.hpp"

#include <functional>
#include <utility>

namespace glia::ir {

struct Observed {
  std::string_view name;
  const Tensors& inputs;
  const Tensors& results;
  /// The operation whose gradient this one is a part of, if any.
  std::string_view gradient_of;
};

/// While it lives, it is told of each operation that this thread computes, but for those of its own
/// callback. Compiled functions run one operation at a time meanwhile.
class Observer {
 public:
  explicit Observer(std::function<void(const Observed&)> callback)
      : callback_(std::move(callback)), outer_(std::exchange(innermost_, this)) {}
  ~Observer() { innermost_ = outer_; }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  static bool is_active() { return innermost_ != nullptr && innermost_->callback_; }
  static void tell(std::string_view name, const Tensors& inputs, const Tensors& results) {
    const Observer& observer = *innermost_;
    const Observer deaf(nullptr);
    observer.callback_({name, inputs, results, observer.gradient_of_});
  }
  /// The operations from now on belong to the gradient of this one, or to none if it is empty.
  static void note_gradient_of(std::string_view name) {
    if (innermost_ != nullptr) innermost_->gradient_of_ = name;
  }

 private:
  static inline thread_local Observer* innermost_ = nullptr;

  std::function<void(const Observed&)> callback_;
  Observer* outer_;
  mutable std::string_view gradient_of_;
};

}  // namespace glia::ir
