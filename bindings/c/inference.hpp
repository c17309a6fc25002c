#pragma once

#include "c/arrays.hpp"
#include "compile/plan_cache.hpp"

#include <glia/nn/module.hpp>

namespace glia::c {

/// The limits of the inputs in training, which plans read anew in each call.
struct Ranges {
  Buffer least, most;
};

/// A model with one normalisation, compiled for the callers' arrays. Threads may share it.
class Inference {
 public:
  /// It keeps references to the first three. `outputs` describes what `Schema::interpret` gives.
  Inference(const nn::Module& model, const Schema& schema, const Side& outputs, Ranges ranges);

  void predict(Arrays inputs, Arrays outputs) const;
  void flag_in_range(Arrays inputs, std::int32_t* flags, std::int64_t count) const;
  void differentiate(Arrays inputs, const glia_array& jacobians) const;

 private:
  enum class Task : std::uint8_t { predict, flag, differentiate };
  struct Call;

  Call& begin(Arrays inputs) const;
  void run(Task task, Call& call) const;
  void trace(detail::Unpacker arguments, detail::Packed& result) const;
  Tensor outputs_of(const Tensor& inputs) const;
  Tensor jacobians_of(const Tensor& inputs) const;

  const nn::Module& model_;
  const Schema& schema_;
  const Side& outputs_;
  Ranges ranges_;
  Side jacobian_;
  mutable detail::PlanCache plans_;
};

}  // namespace glia::c
