#pragma once

#include <glia/ops.hpp>

#include "optim/line_search.hpp"
#include "optim/method.hpp"

#include <limits>

namespace glia::optim {

inline double inner(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
inline double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

/// Searches along one direction after another, in the space of all weights together. A derived
/// class is the model of curvature that gives the directions.
class QuasiNewton : public Method {
 public:
  QuasiNewton(std::string type, const std::vector<Parameter>& all);

  bool needs_objective() const final { return true; }
  void update(const std::vector<Tensor>& gradients) final;
  Tensor descend(const Objective& objective) final;

 protected:
  static constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

  /// When a step ends, and when a line search does.
  struct Limits {
    std::int64_t iterations;
    std::int64_t evaluations;
    double tolerance_grad;
    double tolerance_change;
    /// Without a search, each iteration goes as far as its heading says.
    bool searches = true;
    std::int64_t retries = no_limit;
    /// The change of a weight below which a search tells no two points apart.
    double resolution = 0;
  };
  struct Heading {
    Tensor direction;
    /// The multiple of it to try first.
    double distance;
  };

  /// These two enclose each step. One that has not completed must leave the cells as they were.
  virtual void begin_step() = 0;
  virtual void end_step(bool has_completed) = 0;
  virtual Heading heading(const Tensor& gradient, double lr) = 0;
  /// The weights have moved along the last heading. Without a search, `end` may hold only its `t`.
  virtual void learn(const Tensor& move, const Probe& start, const Probe& end) = 0;

  /// The options of the only group.
  const Config& sole_options(const Setup& setup) const;
  Tensor position() const;

  Limits limits_{};

 private:
  std::pair<Tensor, std::vector<Tensor>> evaluate_alike(const Objective& objective) const;
  Tensor flat_gradient(std::vector<Tensor> gradients) const;
  void move_to(const Tensor& flat) const;
  void iterate(const Objective& objective, Tensor here, Probe current);
};

}  // namespace glia::optim
