#pragma once

#include "compile/plan_cache.hpp"
#include "nn/signed.hpp"
#include "serve/linearization.hpp"

#include <atomic>
#include <map>

namespace glia::serve {

/// What stands behind a `Predictor`: its plans, and the parts in which samples go through them.
class Engine {
 public:
  /// What a call gives: outputs in one of their three forms, range flags or derivatives.
  enum class Task : std::uint8_t { fields, ports, line, flags, jacobians, tangents, adjoints };
  /// What a tangent or an adjoint needs besides the inputs.
  struct Product {
    Direction direction;
    /// So many of the last arrays get the prediction. Without arrays, any number but 0 has all
    /// outputs follow the derivatives.
    std::int64_t predictions;
  };

  explicit Engine(const nn::Module& given);

  /// The current one, which training replaces.
  const Codec& codec() const { return nn::codec_of(model); }
  bool keeps_samples_apart(const Bound& inputs) const;
  /// Fills the arrays, or without any returns all results.
  Tensors run(Task task, const Bound& inputs, const Arrays& arrays = {},
              const Product* product = nullptr) const;

  const bool had_signature;
  const nn::Module model, network;
  /// Only its outputs are set, with probabilities in place of classes.
  const Signature served;
  const Side outputs;
  /// The outputs that data hold, each in a port of its own.
  const Signature trained;
  const Side targets;

 private:
  struct Call {
    /// Row-major memory in place of a strided argument or result, counted in that order.
    std::byte* buffer(std::size_t slot, const TensorType& type);
    /// Makes `x` an argument.
    void take(std::size_t slot, const Tensor& x, bool may_buffer);

    detail::Packed arguments, results;
    std::vector<std::vector<std::byte>> buffers;
  };

  void pack(Task task, const Bound& inputs, const Arrays& arrays, const Product* product,
            detail::Packed& arguments) const;
  std::int64_t longest_part(Task task, const Bound& inputs) const;
  std::shared_ptr<const detail::TracedCall> plan_for(const detail::Packed& arguments) const;
  /// Runs eagerly without `traced`.
  void run_part(Call& call, const detail::TracedCall* traced, const Arrays& arrays,
                std::int64_t first, std::int64_t rows) const;
  Tensors run_in_parts(Call& call, const Tensors& samples, const Arrays& arrays,
                       std::int64_t longest) const;

  /// The function that is compiled.
  void evaluate(detail::Unpacker arguments, detail::Packed& results) const;
  Tensors predict(const Bound& inputs) const;
  Linearization linearized(const Bound& inputs, bool in_float64) const;
  Tensor jacobians(const Bound& inputs) const;

  const std::int64_t batch_size_;
  const bool has_restricted_inputs_, has_fixed_shapes_;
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
