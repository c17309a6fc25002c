#pragma once

#include <pthread.h>

#include <utility>

namespace glia::detail {

/// This thread's own `T` for the `Tag`. A `thread_local` object would be gone when the host's exit
/// handlers and static destructors run, and those may still call Glia.
template <class T, auto Tag = 0>
T& per_thread() {
  thread_local T* own = nullptr;
  if (own != nullptr) return *own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* /*value*/) { delete std::exchange(own, nullptr); });
    return made;
  }();
  own = new T();
  pthread_setspecific(key, own);
  return *own;
}

}  // namespace glia::detail
