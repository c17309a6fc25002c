#pragma once

#include <glia/nn/module.hpp>

#include "signature/codec.hpp"

// Modules that have a signature, and how they come by one.
namespace glia::nn {

/// Shapes are inferred for a batch of this size, as batch norm refuses a single sample.
constexpr std::int64_t example_rows = 2;

/// Throws if the module has no signature.
const Codec& codec_of(const Module& model);
/// That of the first real cell, or float32 without any.
DType dtype_of_weights(const Module& model);

/// The traits of the module that a config describes, before the types of its inputs are known.
Traits traits_of(const Config& architecture);

/// Completes the input ports for a network of these traits, and returns the types that it gets.
std::vector<TensorType> arrange_inputs(Signature& signature, const Traits& traits, DType weights);
/// Completes the output ports. Without output fields there is one for each of the network's
/// outputs, and `loss` is theirs.
void arrange_outputs(Signature& signature, const Module& network, const Config& loss = {});
/// The module, with a signature of what it says of itself if it has none. With `is_strict`, it
/// takes only samples of the shape that it is known to take.
Module with_some_signature(const Module& model, bool is_strict);

/// Whether a loss needs a spread or quantiles beside each value.
bool has_statistics(const Config& loss);
/// Those further outputs of a target.
std::vector<Field> statistics_of(const Field& target);
/// Appends them to the outputs, and to the port of their target, unless they are there.
void add_statistics(Signature& signature);

/// Of an output that is trained on this loss.
Meaning meaning_of(const Config& loss);
/// Where the loss finds the classes in samples of this shape. The samples lie along axis 0.
std::int64_t class_axis_of(const Config& loss, const Shape& sample);
/// For an output whose fields name no loss.
Config usual_loss(const Port& port);

}  // namespace glia::nn
