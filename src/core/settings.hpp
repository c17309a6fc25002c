#pragma once

#include <glia/context.hpp>

#include "core/private_api.hpp"

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace glia {

// The first declaration of a class decides whether it is exported.
#pragma GCC visibility push(default)
class Generator;
#pragma GCC visibility pop
namespace ir {
class Transport;
}
namespace nn {
enum class Mode : std::uint8_t;
}

/// What a module's constructor makes.
enum class Construction : std::uint8_t {
  whole,
  /// Random weights are recorded, and drawn only on request.
  deferred,
  /// As `deferred`, and sizes that depend on the inputs are stand-ins.
  sketch,
};

/// All that changes what a call does on this thread, besides its arguments.
struct Settings {
  GLIA_PRIVATE_API static Settings& current();
  /// The current ones as far as a compiled plan depends on them.
  static Settings plan_key();

  bool records_history = true;
  /// Puts every module in evaluation mode without changing it, as other threads may share it.
  bool evaluates = false;
  Precision precision = Precision::full;
  Construction construction = Construction::whole;
  /// 0 leaves it to the process.
  int threads = 0;
  /// Tells dropout how many samples there are, if a tensor has several rows for each. Or 0.
  std::int64_t sample_count = 0;
  /// The ranks with which this thread shares its batch. Null if there are no others.
  std::shared_ptr<ir::Transport> replicas;
  /// Stands in for the process' default generator.
  std::shared_ptr<const Generator> generator;
  void* stream = nullptr;
  /// Set within `Module::build`.
  std::optional<nn::Mode> building;

  friend bool operator==(const Settings&, const Settings&) = default;
};

/// Changes one of this thread's settings while it lives.
template <class T>
class Setting {
 public:
  Setting(T Settings::*member, std::type_identity_t<T> value)
      : place_(Settings::current().*member), outer_(std::exchange(place_, std::move(value))) {}
  ~Setting() { place_ = std::move(outer_); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  T& place_;
  T outer_;
};

}  // namespace glia
