#pragma once

#include <glia/ops.hpp>
#include <glia/optim/rule.hpp>

namespace glia::test {

/// Adam again, as a user would write it.
inline optim::Rule own_adam(const Config& options) {
  const auto first = options.get<double>("first"), eps = options.get<double>("eps");
  const auto update = [=](optim::Step& step) {
    const Tensor m = step.state[0] = lerp(step.gradient, step.state[0], first);
    const Tensor v = step.state[1] = lerp(square(step.gradient), step.state[1], 0.75);
    return step.value -
           step.lr * m / (1 - pow(first, step.t)) / (sqrt(v / (1 - pow(0.75, step.t))) + eps);
  };
  return {.slots = {{"m"}, {"v"}}, .update = update, .is_elementwise = true};
}

/// It needs whole parameters, for a norm and for state with an entry for each row.
inline optim::Rule own_factored(const Config& options) {
  const auto momentum = options.get<double>("momentum");
  const auto update = [=](optim::Step& step) {
    const Tensor m = step.state[0] = momentum * step.state[0] + step.gradient;
    const Tensor rows = reshape(m, {m.size(0), m.numel() / m.size(0)});
    step.state[1] += sum(square(rows), {1}, /*keep_dims=*/true);
    const Tensor direction = reshape(rows / sqrt(step.state[1]), m.shape());
    return step.value - step.lr * (1 + norm(step.value)) * direction;
  };
  const auto slots = [](const Shape& shape) {
    return std::vector<optim::Rule::Slot>{{"m"}, {"rows", 0.1, Shape{shape[0], 1}}};
  };
  return {.update = update, .slots_for = slots};
}

inline void register_own_optimizers() {
  optim::register_optimizer({"own_adam", {{"lr", 1e-3}, {"first", 0.9}, {"eps", 1e-8}}, own_adam});
  optim::register_optimizer({"own_factored", {{"lr", 1e-3}, {"momentum", 0.5}}, own_factored});
}

}  // namespace glia::test
