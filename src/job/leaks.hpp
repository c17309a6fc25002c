#pragma once

#include "job/samples.hpp"

namespace glia::job {

/// Whether their targets are the same variable in the same files.
bool have_one_source(const Samples& a, const Samples& b);

/// Throws if a file of the `held` samples repeats some of the `other` samples.
/// That is so if it has the same values wherever it has their times and places, or throughout some
/// of those times. Another run or member of an ensemble differs somewhere at each time. Both are
/// matched to one signature, and the last two arguments are their sections.
void refuse_repeated_times(const Samples& held, const Samples& other, std::string_view held_section,
                           std::string_view other_section);

}  // namespace glia::job
