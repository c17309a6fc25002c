#pragma once

#include "job/samples.hpp"

// The key `stream` of [data] and [validation].
namespace glia::job {

/// Without a setting, samples are streamed if they would crowd the budget or the machine's memory.
std::optional<Streaming> choose_streaming(const Config* setting, Samples& samples,
                                          const dist::Communicator& ranks);

/// The setting that gives just this.
Config stream_setting(const std::optional<Streaming>& streaming);

/// Streaming changes the order of the samples. So unless the job says how to stream, it goes on as
/// the run in the checkpoint did, whatever memory there is now.
void stream_as_before(Config& job, const std::string& checkpoint, const dist::Communicator& ranks);

}  // namespace glia::job
