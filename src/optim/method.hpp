#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/optim/optimizers.hpp>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace glia::optim {

/// What the copies of an `Optimizer` share. A derived class supplies the update.
class Method {
 public:
  /// With a base rate for each group.
  Method(Config config, std::vector<Parameter> parameters, const std::vector<double>& rates);
  virtual ~Method() = default;

  static const Method& of(const Optimizer& optimizer) { return *optimizer.method_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  virtual bool needs_objective() const { return false; }
  /// Neither of these counts the step. The gradients were checked.
  virtual void update(const std::vector<Tensor>& gradients) = 0;
  virtual Tensor descend(const Objective& objective);
  virtual void shard(const dist::Communicator& ranks);
  virtual std::optional<dist::Communicator> shard_ranks() const { return {}; }

 protected:
  Buffer add_cell(std::string name, const Tensor& initial);
  /// Both are float64 of rank 0: the group's scheduled rate, and the number of steps done.
  Tensor rate(std::size_t group) const;
  Tensor steps_done() const;
  /// Calls the objective with recording on, and checks its gradients.
  std::pair<Tensor, std::vector<Tensor>> evaluate(const Objective& objective) const;
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  friend class Optimizer;

  void check(const std::vector<Tensor>& gradients) const;
  const Buffer& base_rate(std::size_t group) const;

  Config config_;
  std::vector<Parameter> parameters_;
  /// The parameters' types at construction, which their state has too.
  std::vector<TensorType> types_;
  std::vector<std::pair<std::string, Buffer>> cells_;
  Buffer step_;
  std::vector<Buffer> rates_;
  std::optional<Schedule> schedule_;
  /// Raised and replaced with the schedule, which retires the plans that traced the old one.
  Flag schedule_replaced_;
};

}  // namespace glia::optim
