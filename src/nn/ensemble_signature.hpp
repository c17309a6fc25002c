#pragma once

#include <glia/nn/module.hpp>

#include <span>
#include <string_view>
#include <vector>

namespace glia::nn {

/// A loss on the mean would teach the members to make up for each other, and spoil the spread.
constexpr std::string_view untrainable_ensemble =
    "an ensemble cannot be trained as a whole. Give [ensemble] to a job whose 'from' is the "
    "ensemble's run folder, or train each of its `children()` and call `make_ensemble` again";

/// Whether it is an ensemble, or the export of one that has spreads.
bool is_ensemble(const Module& model);

/// For a signature `in_own_units`, as an ensemble and an export have: a port with this field alone.
Signature::Port port_of_its_own(const Signature::Field& field);
/// Makes such a signature's outputs of logits give probabilities.
void give_probabilities(Signature& signature);

/// What an ensemble of these members takes and gives, in raw units. Its outputs are theirs, and
/// then the spreads that they lack. Throws unless their fields are the same.
Signature ensemble_signature(const std::vector<Module>& members);

/// For each member, a float64 tensor for each of its output fields.
using MemberPredictions = std::vector<std::vector<Tensor>>;
/// The mean or the spread at this position among the ensemble's `outputs`.
Tensor ensemble_output(const MemberPredictions& all, std::span<const Signature::Field> outputs,
                       std::size_t position);

}  // namespace glia::nn
