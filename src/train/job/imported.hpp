#pragma once

#include <glia/nn/module.hpp>

#include "train/job/fitting.hpp"

// A job has one tensor on each side, and an ONNX model may have several.
namespace glia::job {

/// The model's inputs, with their names. Throws unless only their first axes are dynamic.
std::vector<Column> declared_inputs(const nn::Module& model);
/// The same for the outputs of an `adapted` model.
std::vector<Column> declared_outputs(const nn::Module& model, const TensorType& input);

/// As `arrange`. Several inputs each take one variable, and several outputs all of them in turn.
Side arrange_inputs_for(const nn::Module& model, const std::vector<Column>& columns,
                        Channels usual);
Side arrange_targets_for(const nn::Module& model, const std::vector<Column>& columns,
                         Channels usual);

/// The model with its weights, as one that takes this side's joined samples and has one output.
nn::Module adapted(const nn::Module& model, const Side& inputs);

bool takes_float64(const Config& architecture);
/// Whether it ends in a softmax or a sigmoid. `stored` is the file's schema, if it has one.
bool gives_probabilities(const Config& architecture, const Schema* stored);
/// Adds a line if it would train weights that PyTorch's exporter has made of others.
void advise_on_weights(const nn::Module& model, std::vector<std::string>& advice);

}  // namespace glia::job
