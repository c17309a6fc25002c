#include "core/fail.hpp"
#include "core/spec.hpp"
#include "optim/options.hpp"
#include "optim/quasi_newton.hpp"

#include <algorithm>
#include <deque>

namespace glia::optim {
namespace {

/// The recent moves, and the changes of the gradient over them, which stand in for the Hessian.
class History {
 public:
  struct Pair {
    Tensor move;
    Tensor change;
    double curvature;
  };

  History() = default;
  explicit History(std::size_t capacity) : capacity_(capacity) {}
  const std::deque<Pair>& pairs() const { return pairs_; }

  /// A pair without clearly positive curvature would spoil the direction, and is left out.
  void add(const Tensor& move, const Tensor& change) {
    const double curvature = inner(move, change);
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
      shares[i] = inner(pairs_[i].move, result) / pairs_[i].curvature;
      result -= shares[i] * pairs_[i].change;
    }
    result *= pairs_.back().curvature / inner(pairs_.back().change, pairs_.back().change);
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      result +=
          (shares[i] - inner(pairs_[i].change, result) / pairs_[i].curvature) * pairs_[i].move;
    }
    return result;
  }

 private:
  std::size_t capacity_ = 0;
  std::deque<Pair> pairs_;
};

Config config_of(const LBFGSOptions& o) {
  constexpr std::int64_t longest_history = 10000;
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

/// As in PyTorch, a move enters the history with the next gradient, which may be the next step's.
class LimitedMemory final : public QuasiNewton {
 public:
  LimitedMemory(const std::vector<Parameter>& all, const Config& options)
      : QuasiNewton("lbfgs", all) {
    configure({{options}, Shape::filled(all.size(), 0)});
  }

 private:
  /// The cells' contents, while a step works on them.
  struct Draft {
    History history;
    std::int64_t iterations;
    Tensor last_move;
    Tensor last_gradient;
  };

  std::vector<Config> build(const Setup& setup) override {
    const LBFGSOptions o = filled(LBFGSOptions(), sole_options(setup));
    const Config config = config_of(o);
    limits_ = {.iterations = o.max_iter,
               .evaluations = o.max_eval > 0 ? o.max_eval : o.max_iter + o.max_iter / 4,
               .tolerance_grad = o.tolerance_grad,
               .tolerance_change = o.tolerance_change,
               .searches = o.strong_wolfe,
               .resolution = 1e-9};
    const Tensor none = zeros_like(position());
    iterations_ = add_cell("n_iter", scalar(0, DType::int64));
    last_move_ = add_cell("last_move", none);
    last_gradient_ = add_cell("last_gradient", none);
    moves_.clear();
    changes_.clear();
    for (std::int64_t i = 0; i < o.history_size; ++i) {
      moves_.push_back(add_cell(fmt::format("move.{}", i), none));
      changes_.push_back(add_cell(fmt::format("gradient_change.{}", i), none));
    }
    return {config};
  }

  void begin_step() override {
    draft_ = {History(moves_.size()), iterations_.value().item<std::int64_t>(), last_move_,
              last_gradient_};
    // Slots that are not yet used hold zeros, which `History::add` passes over.
    for (std::size_t i = 0; i < moves_.size(); ++i) draft_.history.add(moves_[i], changes_[i]);
  }

  void end_step(bool has_completed) override {
    const Draft draft = std::exchange(draft_, {});
    if (!has_completed) return;
    iterations_.assign(scalar(draft.iterations, DType::int64));
    last_move_.assign(draft.last_move);
    last_gradient_.assign(draft.last_gradient);
    for (std::size_t i = 0; i < draft.history.pairs().size(); ++i) {
      moves_[i].assign(draft.history.pairs()[i].move);
      changes_[i].assign(draft.history.pairs()[i].change);
    }
  }

  Heading heading(const Tensor& gradient, double lr) override {
    draft_.history.add(draft_.last_move, gradient - draft_.last_gradient);
    draft_.last_gradient = gradient;
    draft_.last_move = zeros_like(gradient);
    // With no curvature known yet, the very first step is kept short.
    const bool is_first = draft_.iterations++ == 0;
    return {draft_.history.direction(gradient),
            is_first ? lr / std::max(1.0, sum(abs(gradient)).item<double>()) : lr};
  }

  void learn(const Tensor& move, const Probe& /*start*/, const Probe& /*end*/) override {
    draft_.last_move = move;
  }

  Draft draft_{};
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
