#pragma once

#include "signature/fields.hpp"

// The keys of a job that say something of each field.
namespace glia::job {

/// `loss` of [train], which may be null: one for all targets, or a table by target. A target
/// without one keeps its own, or gets the usual one for its port.
void choose_losses(const Config* loss, Signature& signature);
/// The setting that gives these fields their losses.
Config loss_setting(std::vector<Field> targets);

/// `transform`, `bounds` and `increments` of [data], [laws] and `weights` of [train]. Throws if
/// they would change what a trained model's network gets or gives.
void choose_field_settings(const Config& job, Signature& signature);
/// Those settings as the signature has them, for comparing runs. Null without any.
Config field_settings_of(const Signature& signature);

/// `normalize` of [data], which may be null. Indices and labels are left alone.
void choose_normalization(const Config* choice, Normalization usual, Signature& signature);

/// `dynamic` of [data]: axes of all fields, or a table of them by field.
void choose_dynamic_axes(const Config& choice, Signature& signature);
/// Makes dynamic what a network declares so, in each field that has a port to itself. `arranged` is
/// the signature with its ports. Returns whether there is any such axis.
bool open_declared_axes(const Signature& declared, const Signature& arranged, Signature& signature);
/// The dimensions that `dynamic` names, and those that a signature has as dynamic. Either may be
/// null.
Names dynamic_dimensions(const Config* choice, const Signature* signature);

}  // namespace glia::job
