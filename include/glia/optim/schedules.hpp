#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>

#include <functional>

#pragma GCC visibility push(default)

namespace glia::optim {

struct RunLength {
  std::int64_t steps_per_epoch = 1;
  /// 0 if it is not known.
  std::int64_t total_steps = 0;
};

/// The learning rate as a function of the base rate `lr` and the time `t`, which counts steps from
/// 0. It has no state, so it works in a compiled step and after a resume.
class Schedule {
 public:
  /// On float64 tensors of rank 0.
  using Formula = std::function<Tensor(const Tensor& lr, const Tensor& t)>;

  explicit Schedule(Formula formula) : formula_(std::move(formula)) {}
  /// From plain C++, which a compiled step calls each time it runs.
  static Schedule from_function(std::function<double(double lr, std::int64_t t)> function);
  /// The inverse of `config`.
  static Schedule from_config(const Config& config);

  static Schedule constant();
  /// `lr / (1 + rate * t)`
  static Schedule inverse_time(double rate);
  /// `lr * gamma ^ floor(t / step_size)`
  static Schedule step(std::int64_t step_size, double gamma = 0.1);
  /// `lr * gamma ^ t`
  static Schedule exponential(double gamma);
  /// Half a cosine from `lr` down to `eta_min` at `t_max`, where it stays.
  static Schedule cosine(std::int64_t t_max, double eta_min = 0);
  /// `lr * (t + 1) / steps` at first; after `steps`, `then` with its time starting from 0.
  static Schedule warmup(std::int64_t steps, const Schedule& then = constant());

  /// This schedule with its time counted in whole epochs.
  [[nodiscard]] Schedule by_epoch(std::int64_t steps_per_epoch) const;
  /// This schedule with its time starting from 0 at that step.
  [[nodiscard]] Schedule starting_at(std::int64_t first_step) const;

  /// What a file stores of it. Null if any part is a formula or function of your own.
  const Config& config() const { return config_; }

  Tensor operator()(const Tensor& lr, const Tensor& t) const { return formula_(lr, t); }
  double operator()(double lr, std::int64_t t) const;

 private:
  friend Schedule make_schedule(const Config& config, const RunLength& run);
  Schedule(Config config, Formula formula)
      : config_(std::move(config)), formula_(std::move(formula)) {}

  Config config_;
  Formula formula_;
};

/// From a name such as "cosine", or a table of "type" and options. Time is in epochs unless "unit"
/// is "step"; any type takes "warmup_steps"; a cosine without "t_max" spans the run, and falls with
/// each step unless "unit" is "epoch".
Schedule make_schedule(const Config& config, const RunLength& run = {});

}  // namespace glia::optim

#pragma GCC visibility pop
