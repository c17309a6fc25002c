#pragma once

#include "signature/fields.hpp"

// The signature of a model that steps a state forward.
namespace glia {

/// Throws unless the signature has one, and a state that can be fed back.
const Signature::Rollout& rollout_of(const Signature& signature);
/// Whether an output is called as this input.
bool is_state(const Signature& signature, const Field& input);

/// Gives each input of the state a first axis for the times of its history, if there are several.
void add_history(Signature& signature);
/// The fields at one time, as files have them. Any other signature stays as it is.
Signature as_in_files(Signature signature);

/// The latest time of some samples of a state.
Tensor latest_of(const Signature& signature, const Tensor& state);
/// The state after a step that gave these outputs. If the model masks missing values, as of land in
/// an ocean, they stay missing.
TensorMap advanced(const Signature& signature, const TensorMap& state, const TensorMap& outputs);

}  // namespace glia
