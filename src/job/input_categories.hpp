#pragma once

#include "job/samples.hpp"

// The categories of inputs, which are those of the `training` positions among the kept samples.
namespace glia::job {

/// Makes categories of each input that is text.
void learn_texts(std::vector<Field>& inputs, const Samples& samples, const io::Runs& training);
/// Gives its codes to each other input that is to be categories, unless it lists them.
void learn_codes(std::vector<Field>& inputs, const Samples& samples, const io::Runs& training);

}  // namespace glia::job
