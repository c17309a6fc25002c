#pragma once

#include "job/samples.hpp"

// The key `stream` of [data] and [validation].
namespace glia::job {

/// Without a setting, samples are streamed if they would crowd the budget or a rank's part of its
/// node's memory. But streaming changes their order, so a resumed run does as `before`: the block
/// and the window in its checkpoint, or none.
std::optional<Streaming> choose_streaming(const Config* setting, const std::optional<Axes>& before,
                                          Samples& samples, const dist::Communicator& ranks);

}  // namespace glia::job
