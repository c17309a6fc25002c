#pragma once

#include "evaluation/scores.hpp"
#include "job/samples.hpp"
#include "signature/codec.hpp"

namespace glia::evaluation {

/// Some samples, each tensor under the name that the model has for it.
struct Predicted {
  TensorMap targets;
  /// What a `Predictor` gives.
  TensorMap outputs;
  /// The inputs, or the state from which a forecast started.
  TensorMap before;
  /// The same with the forcings of this step, and with NaN where earlier steps gave no state.
  TensorMap inputs;
};

/// Something that is scored, and how its values are found among a model's outputs.
struct Target {
  Scores::Subject subject;
  /// Of a sample, with the data's shape and an axis for each size.
  Field field;
  /// All but the weights.
  std::function<Outcomes(const Predicted&)> outcomes;
  /// The position of its column among the targets.
  std::size_t column;
};

/// The columns are those of the signature's targets. The results keep a reference to the codec.
std::vector<Target> targets_in(const Codec& codec, const std::vector<job::Column>& columns);

}  // namespace glia::evaluation
