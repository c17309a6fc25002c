#pragma once

#include <glia/train.hpp>

namespace glia {

/// Null without `TrainOptions::average`.
Config describe_average(const TrainOptions& options);

/// The average of one run's weights. Without `TrainOptions::average`, it leaves them alone.
class RunAverage {
 public:
  RunAverage() = default;
  RunAverage(const nn::Module& model, const optim::Optimizer& optimizer,
             const TrainOptions& options);

  void update() const;
  void apply() const;
  /// Runs validation and callbacks. It throws if they change a mean, as that change would be lost.
  void with_means(const std::function<void()>& action) const;

  /// As a callback's `on_save` and `on_resume`.
  void save(Archive& archive) const;
  void resume(const Archive& archive) const;

 private:
  std::optional<optim::WeightAverage> average_;
  std::function<void()> update_;
};

}  // namespace glia
