#pragma once

#include "compile/plan_cache.hpp"
#include "nn/signed.hpp"
#include "serve/binding.hpp"

#include <atomic>
#include <map>

namespace glia::serve {

/// What stands behind a `Predictor`: its plans, and the parts in which samples go through them.
class Engine {
 public:
  /// What a call gives: outputs in one of their three forms, range flags or Jacobians.
  enum class Task : std::uint8_t { fields, ports, line, flags, jacobians };

  explicit Engine(const nn::Module& given);

  /// The current one, which training replaces.
  const Codec& codec() const { return nn::codec_of(model); }
  bool keeps_samples_apart(const Bound& inputs) const;
  /// Fills the arrays, or without any returns all results.
  Tensors run(Task task, const Bound& inputs, const Arrays& arrays = {}) const;

  const bool had_signature;
  const nn::Module model, network;
  /// Only its outputs are set, with probabilities in place of classes.
  const Signature served;
  const Side outputs;

 private:
  struct Call {
    detail::Packed arguments, results;
  };

  void pack(Task task, const Bound& inputs, const Arrays& arrays, detail::Packed& arguments) const;
  std::int64_t longest_part(Task task, const Bound& inputs) const;
  std::shared_ptr<const detail::TracedCall> plan_for(const detail::Packed& arguments) const;
  /// Runs eagerly without `traced`.
  void run_part(Call& call, const detail::TracedCall* traced, const Arrays& arrays,
                std::int64_t first, std::int64_t rows) const;
  Tensors run_in_parts(Call& call, const Tensors& inputs, const Arrays& arrays,
                       std::int64_t longest) const;

  /// The function that is compiled.
  void evaluate(detail::Unpacker arguments, detail::Packed& results) const;
  Tensors predict(const Tensors& ports) const;
  Tensor jacobians(Tensors ports) const;

  const std::int64_t batch_size_;
  const bool has_indices_, has_fixed_shapes_;
  mutable detail::PlanCache plans_;
  /// Set for a model that must see its data, and so cannot be traced.
  mutable std::atomic<bool> is_eager_ = false;
  mutable std::mutex mutex_;
  /// What `keeps_samples_apart` has found, by the shapes of the samples.
  mutable std::map<std::vector<std::int64_t>, bool> are_apart_;
  /// The entry that was last looked up, which is read without the lock.
  using Finding = decltype(are_apart_)::value_type;
  mutable std::atomic<const Finding*> last_finding_ = nullptr;
};

}  // namespace glia::serve
