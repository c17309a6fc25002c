#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/optim/optimizers.hpp>
#include <glia/random.hpp>

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace glia::optim {

class Shards;

/// The entry of the state that counts, for each parameter, the steps that it sat out.
constexpr std::string_view skipped_name = "skipped";
/// The state that holds a bfloat16 parameter in float32.
constexpr std::string_view master_name = "master";

/// The dtype of a parameter's state, and of the arithmetic on it.
inline DType working_dtype(DType dtype) {
  return dtype == DType::bfloat16 ? DType::float32 : dtype;
}

/// What an optimizer's constructor is told, apart from the parameters.
struct Setup {
  /// Of each group, all filled in. Group 0's are the optimizer's own.
  std::vector<Config> options;
  /// By parameter.
  Shape group_of;
  /// The groups that were given no rate of their own.
  Shape inherit_lr = {};

  friend bool operator==(const Setup&, const Setup&) = default;
};

/// How `train` or a `Trainer` has used an optimizer. Its file passes this on to a later `Trainer`.
struct Usage {
  /// The "loss", "clip_norm" and "precision".
  Config settings;
  /// What a `Trainer` draws from.
  std::optional<Generator> generator;
};

/// What the copies of an `Optimizer` share. A derived class supplies the update.
class Method {
 public:
  Method(std::string type, std::vector<Parameter> parameters);
  virtual ~Method() = default;

  static Method& of(const Optimizer& optimizer) { return *optimizer.method_; }
  static Optimizer handle(std::shared_ptr<Method> method) { return Optimizer(std::move(method)); }
  const std::string& type() const { return type_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }

  /// The optimizer's config, with any "groups", "group_of", "inherit_lr" and "schedule".
  Config describe() const;
  /// Becomes the optimizer of that description and state, or throws and stays as it is. It keeps
  /// its own groups and schedule where the description names none.
  void restore(const Config& description, const TensorMap& state);
  /// Checks the options, and makes the state that they need. Cells that it had before are kept.
  void configure(const Setup& setup);
  /// Unlike `Optimizer::set_schedule`, it takes one that has ended, as a resumed run's may have.
  void set_schedule(const std::optional<Schedule>& schedule);

  virtual bool needs_objective() const { return false; }
  /// Neither of these counts the step. The gradients were checked.
  virtual void update(const std::vector<Tensor>& gradients) = 0;
  virtual Tensor descend(const Objective& objective);
  virtual void shard(const dist::Communicator& ranks);
  /// Null unless the state is sharded.
  virtual const Shards* shards() const { return nullptr; }
  std::optional<dist::Communicator> shard_ranks() const;
  /// The shape that an entry of one parameter's state has if it is not sharded.
  virtual Shape whole_shape(const std::string& /*name*/) const { return {}; }

  Usage usage;

 protected:
  /// The method's part of `configure`. Returns the options with their defaults filled in.
  virtual std::vector<Config> build(const Setup& setup) = 0;
  Buffer add_cell(std::string name, const Tensor& initial);
  /// Both are float64: the group's scheduled rate, and the number of steps done.
  Tensor rate(std::size_t group) const;
  Tensor steps_done(const Shape& shape = {}) const;
  /// Calls the objective with recording on, and checks its gradients.
  std::pair<Tensor, std::vector<Tensor>> evaluate(const Objective& objective) const;
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  friend class Optimizer;
  using Cells = std::vector<std::pair<std::string, Buffer>>;

  void check(const std::vector<Tensor>& gradients) const;
  const Buffer& base_rate(std::size_t group) const;
  void load_state(const TensorMap& state) const;
  void retire_plans();

  std::string type_;
  std::vector<Parameter> parameters_;
  /// The parameters' types at construction, which their state goes by.
  std::vector<TensorType> types_;
  Setup setup_;
  Cells cells_;
  /// While `configure` runs, the cells from before.
  std::unordered_map<std::string, Buffer> earlier_cells_;
  Buffer step_;
  std::vector<Buffer> rates_;
  std::optional<Schedule> schedule_;
  /// Whether the schedule had ended when it was set.
  bool is_schedule_spent_ = false;
  /// Every step reads it. It is raised and replaced when the options or the schedule change.
  Flag is_outdated_;
};

/// Stands in a description for a schedule that is the user's own code.
constexpr const char* code_schedule = "code";

/// A description without what `Method::describe` adds to the config.
Config options_in(const Config& description);

}  // namespace glia::optim
