#include "optim/quasi_newton.hpp"

#include <glia/compile.hpp>

#include "autodiff/joint.hpp"

#include <algorithm>
#include <cmath>

namespace glia::optim {

QuasiNewton::QuasiNewton(std::string type, const std::vector<Parameter>& all)
    : Method(std::move(type), all) {
  if (std::ranges::count(all, DType::bfloat16, &Parameter::dtype) > 0) {
    refuse("bfloat16 weights are too coarse for it; convert the model to float32");
  }
}

void QuasiNewton::update(const std::vector<Tensor>& /*gradients*/) {
  refuse("gradients are not enough; pass an objective to step, or a loss to minimize");
}

Tensor QuasiNewton::descend(const Objective& objective) {
  if (is_tracing()) refuse("its step cannot be compiled; compile the objective instead");
  const Tensor start = position();
  const auto [loss, gradients] = evaluate_alike(objective);
  begin_step();
  try {
    iterate(objective, start, {0, loss.item<double>(), 0, flat_gradient(gradients)});
  } catch (...) {
    move_to(start);
    end_step(false);
    throw;
  }
  end_step(true);
  return loss;
}

const Config& QuasiNewton::sole_options(const Setup& setup) const {
  if (setup.options.size() > 1) refuse("it takes no groups");
  return setup.options[0];
}

/// The search branches on the loss, so ranks with other losses would go other ways.
std::pair<Tensor, std::vector<Tensor>> QuasiNewton::evaluate_alike(
    const Objective& objective) const {
  auto result = evaluate(objective);
  result.first = ir::requiring_alike(
      result.first,
      "line search: the ranks' objectives give different losses, as a plain `mean` of each one's "
      "samples does; return a loss such as `mse_loss`, or pass the mean to `minimize`");
  return result;
}

Tensor QuasiNewton::position() const { return to_flat({parameters().begin(), parameters().end()}); }

Tensor QuasiNewton::flat_gradient(std::vector<Tensor> gradients) const {
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!parameters()[i].trainable()) gradients[i] = zeros_like(gradients[i]);
  }
  return to_flat(gradients);
}

void QuasiNewton::move_to(const Tensor& flat) const {
  std::int64_t offset = 0;
  for (const Parameter& parameter : parameters()) {
    const std::int64_t end = offset + parameter.numel();
    if (parameter.trainable()) {
      parameter.assign(reshape(slice(flat, 0, offset, end), parameter.shape()));
    }
    offset = end;
  }
}

void QuasiNewton::iterate(const Objective& objective, Tensor here, Probe current) {
  const auto lr = rate(0).item<double>();
  std::int64_t evaluations = 1;
  for (std::int64_t iteration = 1; largest(current.gradient) > limits_.tolerance_grad;
       ++iteration) {
    const Heading next = heading(current.gradient, lr);
    const Tensor& direction = next.direction;
    const Probe start{0, current.loss, inner(current.gradient, direction), current.gradient};
    if (!(start.slope <= -limits_.tolerance_change)) break;

    const auto probe = [&](double distance) {
      move_to(here + distance * direction);
      ++evaluations;
      const auto [loss, gradients] = evaluate_alike(objective);
      const Tensor gradient = flat_gradient(gradients);
      return Probe{distance, loss.item<double>(), inner(gradient, direction), gradient};
    };
    const bool is_last = iteration == limits_.iterations;
    if (limits_.searches) {
      current = strong_wolfe(probe, start, next.distance,
                             std::min(limits_.retries, limits_.evaluations - evaluations),
                             limits_.resolution / largest(direction));
    } else if (is_last) {
      current.t = next.distance;
    } else {
      current = probe(next.distance);
    }
    const Tensor move = current.t * direction;
    here += move;
    move_to(here);
    learn(move, start, current);
    if (is_last || evaluations >= limits_.evaluations ||
        largest(move) <= limits_.tolerance_change ||
        std::abs(current.loss - start.loss) < limits_.tolerance_change) {
      break;
    }
  }
}

}  // namespace glia::optim
