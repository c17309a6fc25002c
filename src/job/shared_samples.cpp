#include "job/shared_samples.hpp"

#include <glia/error.hpp>

#include "job/job_file.hpp"

#include <utility>

namespace glia::job {
namespace {

thread_local SharedSamples* innermost_shared_samples = nullptr;

std::string request_for(const Config& section, const SourceOptions& options) {
  Config request{{"section", section},
                 {"parent", options.parent != nullptr ? *options.parent : Config()},
                 {"dynamic", text_list(options.dynamic)}};
  if (options.known == nullptr) return to_string(request);
  const std::span<const Field> targets = targets_of(*options.known);
  Signature fields{options.known->inputs, {targets.begin(), targets.end()}};
  for (Field& field : fields.outputs) {
    field.loss = {};
    field.weight = 1;
  }
  return to_string(request.set("fields", fields.to_config()));
}

/// A resumed run has to stream as it did before.
bool streams_as_before(const Samples& samples, const std::optional<Axes>& before) {
  const std::optional<Streaming>& now = samples.streaming;
  return !before || *before == (now ? Axes{now->block, now->window} : Axes());
}

}  // namespace

SharedSamples::SharedSamples() : outer_(std::exchange(innermost_shared_samples, this)) {}

SharedSamples::~SharedSamples() { innermost_shared_samples = outer_; }

void SharedSamples::follow(const Config& job) {
  Config sources{{"from", value_or(value_or(job, "model", {}), "from", {})}};
  for (const char* name : {"task", "data", "validation", "test", "memory"})
    sources.set(name, value_or(job, name, {}));
  if (std::exchange(sources_, sources) != sources) {
    samples_.clear();
    faults_.clear();
  }
}

Samples SharedSamples::get(const Config& section, const SourceOptions& options,
                           const std::function<Samples()>& read) {
  if (innermost_shared_samples == nullptr) return read();
  std::map<std::string, Samples>& all = innermost_shared_samples->samples_;
  const std::string request = request_for(section, options);
  const auto found = all.find(request);
  if (found != all.end() && streams_as_before(found->second, options.streaming_before))
    return found->second;
  std::map<std::string, std::exception_ptr>& faults = innermost_shared_samples->faults_;
  if (faults.contains(request)) std::rethrow_exception(faults[request]);
  try {
    return all.insert_or_assign(request, read()).first->second;
  } catch (const InputError&) {
    faults[request] = std::current_exception();
    throw;
  }
}

}  // namespace glia::job
