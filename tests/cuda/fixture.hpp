#pragma once

#include "support/agrees.hpp"
#include "support/expect.hpp"
#include "support/gpu.hpp"

#include <glia/glia.hpp>

namespace glia::test {

/// For what only the emulator can show or bring about.
class NeedsEmulator : public ::testing::Test {
 protected:
  void SetUp() override {
    if (emulated("LAUNCHES") == nullptr) GTEST_SKIP() << "this needs the emulator";
  }
};

/// How far one of the emulator's counts rises during `action`.
inline std::int64_t count_of(const char* name, const std::function<void()>& action) {
  const std::int64_t before = *emulated(name);
  action();
  return *emulated(name) - before;
}

/// Changes one of the emulator's settings while it lives.
class Emulating {
 public:
  Emulating(const char* name, std::int64_t value)
      : setting_(emulated(name)), before_(std::exchange(*setting_, value)) {}
  ~Emulating() { *setting_ = before_; }
  Emulating(const Emulating&) = delete;
  Emulating& operator=(const Emulating&) = delete;

 private:
  std::int64_t* setting_;
  std::int64_t before_;
};

/// A model, its optimizer and a compiled step, which start alike on any device.
struct Learner {
  explicit Learner(Device device, const nn::Module& original = usual())
      : model(original.clone()), adam((model.to(device), model.parameters()), {.lr = 0.01}) {}

  static nn::Module usual() {
    manual_seed(0);
    return nn::mlp({12, 20, 10}, nn::Tanh());
  }

  nn::Module model;
  optim::Adam adam;
  Compiled<Tensor(const Tensor&, const Tensor&)> step{
      [this](const Tensor& x, const Tensor& labels) {
        return adam.minimize([&] { return cross_entropy(model(x), labels); });
      }};
};

inline Tensor weights_of(const nn::Module& model) {
  const std::vector<Parameter> parameters = model.parameters();
  return detach(to_flat({parameters.begin(), parameters.end()}));
}

}  // namespace glia::test
