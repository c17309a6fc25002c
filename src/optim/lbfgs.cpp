#include <glia/compile.hpp>
#include <glia/ops.hpp>

#include "autodiff/joint.hpp"
#include "core/fail.hpp"
#include "core/spec.hpp"
#include "optim/line_search.hpp"
#include "optim/method.hpp"
#include "optim/options.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

namespace glia::optim {
namespace {

using Integer = std::int64_t;

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

/// The recent moves, and the changes of the gradient over them, which stand in for the Hessian.
class History {
 public:
  struct Pair {
    Tensor move;
    Tensor change;
    double curvature;
  };

  explicit History(std::size_t capacity) : capacity_(capacity) {}
  const std::deque<Pair>& pairs() const { return pairs_; }

  /// A pair without clearly positive curvature would spoil the direction, and is left out.
  void add(const Tensor& move, const Tensor& change) {
    const double curvature = dot(move, change);
    if (!(curvature > 1e-10)) return;
    if (pairs_.size() == capacity_) pairs_.pop_front();
    pairs_.push_back({move, change, curvature});
  }

  /// The two-loop recursion.
  Tensor direction(const Tensor& gradient) const {
    Tensor result = -gradient;
    if (pairs_.empty()) return result;
    std::vector<double> shares(pairs_.size());
    for (std::size_t i = pairs_.size(); i-- > 0;) {
      shares[i] = dot(pairs_[i].move, result) / pairs_[i].curvature;
      result -= shares[i] * pairs_[i].change;
    }
    result *= pairs_.back().curvature / dot(pairs_.back().change, pairs_.back().change);
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      result += (shares[i] - dot(pairs_[i].change, result) / pairs_[i].curvature) * pairs_[i].move;
    }
    return result;
  }

 private:
  std::size_t capacity_;
  std::deque<Pair> pairs_;
};

Config config_of(const LBFGSOptions& o) {
  constexpr Integer longest_history = 10000;
  return Spec("lbfgs")
      .non_negative("lr", o.lr)
      .at_least("max_iter", o.max_iter)
      .at_least("max_eval", o.max_eval, 0)
      .non_negative("tolerance_grad", o.tolerance_grad)
      .non_negative("tolerance_change", o.tolerance_change)
      .at_least("history_size", o.history_size)
      .require(o.history_size <= longest_history, "history_size",
               fmt::format("must be at most {}, not {}", longest_history, o.history_size))
      .set("strong_wolfe", o.strong_wolfe);
}

class LimitedMemory final : public Method {
 public:
  LimitedMemory(const std::vector<Parameter>& all, const Config& options) : Method("lbfgs", all) {
    if (std::ranges::count(all, DType::bfloat16, &Parameter::dtype) > 0) {
      refuse("bfloat16 weights are too coarse for it; convert the model to float32");
    }
    configure({{options}, Shape::filled(all.size(), 0)});
  }

  bool needs_objective() const override { return true; }

  void update(const std::vector<Tensor>& /*gradients*/) override {
    refuse("gradients are not enough; pass an objective to step, or a loss to minimize");
  }

  Tensor descend(const Objective& objective) override {
    if (is_tracing()) refuse("its step cannot be compiled; compile the objective instead");
    const Tensor start = position();
    const auto [loss, gradients] = evaluate_alike(objective);
    try {
      iterate(objective, start, {0, loss.item<double>(), 0, flat_gradient(gradients)});
    } catch (...) {
      move_to(start);
      throw;
    }
    return loss;
  }

 private:
  std::vector<Config> build(const Setup& setup) override {
    if (setup.options.size() > 1) refuse("it takes no groups");
    options_ = filled(LBFGSOptions(), setup.options[0]);
    const Config config = config_of(options_);
    if (options_.max_eval == 0) options_.max_eval = options_.max_iter + options_.max_iter / 4;
    const Tensor none = zeros_like(position());
    iterations_ = add_cell("n_iter", scalar(0, DType::int64));
    last_move_ = add_cell("last_move", none);
    last_gradient_ = add_cell("last_gradient", none);
    moves_.clear();
    changes_.clear();
    for (Integer i = 0; i < options_.history_size; ++i) {
      moves_.push_back(add_cell(fmt::format("move.{}", i), none));
      changes_.push_back(add_cell(fmt::format("gradient_change.{}", i), none));
    }
    return {config};
  }

  /// The search branches on the loss, so ranks with other losses would go other ways.
  std::pair<Tensor, std::vector<Tensor>> evaluate_alike(const Objective& objective) const {
    auto result = evaluate(objective);
    result.first = ir::requiring_alike(
        result.first,
        "lbfgs: the ranks' objectives give different losses, as a plain `mean` of each one's "
        "samples does; return a loss such as `mse_loss`, or pass the mean to `minimize`");
    return result;
  }

  Tensor position() const { return to_flat({parameters().begin(), parameters().end()}); }

  Tensor flat_gradient(std::vector<Tensor> gradients) const {
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!parameters()[i].trainable()) gradients[i] = zeros_like(gradients[i]);
    }
    return to_flat(gradients);
  }

  void move_to(const Tensor& flat) const {
    Integer offset = 0;
    for (const Parameter& parameter : parameters()) {
      const Integer end = offset + parameter.numel();
      if (parameter.trainable()) {
        parameter.assign(reshape(slice(flat, 0, offset, end), parameter.shape()));
      }
      offset = end;
    }
  }

  void iterate(const Objective& objective, Tensor here, Probe current) {
    const LBFGSOptions& o = options_;
    const auto lr = rate(0).item<double>();
    History history(moves_.size());
    for (std::size_t i = 0; i < moves_.size(); ++i) history.add(moves_[i], changes_[i]);
    auto total = iterations_.value().item<Integer>();
    Tensor move = last_move_;
    Tensor last_gradient = last_gradient_;

    Integer evaluations = 1;
    for (Integer iteration = 1; largest(current.gradient) > o.tolerance_grad; ++iteration) {
      history.add(move, current.gradient - last_gradient);
      const Tensor direction = history.direction(current.gradient);
      const Probe start{0, current.loss, dot(current.gradient, direction), current.gradient};
      last_gradient = start.gradient;
      move = zeros_like(move);
      // With no curvature known yet, the very first step is kept short.
      const double t =
          total++ > 0 ? lr : lr / std::max(1.0, sum(abs(start.gradient)).item<double>());
      if (!(start.slope <= -o.tolerance_change)) break;

      const auto probe = [&](double distance) {
        move_to(here + distance * direction);
        ++evaluations;
        const auto [loss, gradients] = evaluate_alike(objective);
        const Tensor gradient = flat_gradient(gradients);
        return Probe{distance, loss.item<double>(), dot(gradient, direction), gradient};
      };
      const bool is_last = iteration == o.max_iter;
      if (o.strong_wolfe) {
        current =
            strong_wolfe(probe, start, t, o.max_eval - evaluations, 1e-9 / largest(direction));
      } else if (is_last) {
        current.t = t;
      } else {
        current = probe(t);
      }
      move = current.t * direction;
      here += move;
      move_to(here);
      if (is_last || evaluations >= o.max_eval || largest(move) <= o.tolerance_change ||
          std::abs(current.loss - start.loss) < o.tolerance_change) {
        break;
      }
    }

    iterations_.assign(scalar(total, DType::int64));
    last_move_.assign(move);
    last_gradient_.assign(last_gradient);
    // Slots that are not yet used hold zeros, which `History::add` passes over.
    for (std::size_t i = 0; i < history.pairs().size(); ++i) {
      moves_[i].assign(history.pairs()[i].move);
      changes_[i].assign(history.pairs()[i].change);
    }
  }

  LBFGSOptions options_;
  Buffer iterations_;
  Buffer last_move_;
  Buffer last_gradient_;
  /// The history, oldest first.
  std::vector<Buffer> moves_;
  std::vector<Buffer> changes_;
};

}  // namespace

LBFGS::LBFGS(const std::vector<Parameter>& parameters, const LBFGSOptions& options)
    : Optimizer(std::make_shared<LimitedMemory>(parameters, config_of(options))) {}

}  // namespace glia::optim
