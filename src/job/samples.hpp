#pragma once

#include "job/column.hpp"

#include <glia/config.hpp>

namespace glia::job {

/// What becomes of a sample with a missing value, in the order of `missing_names`.
enum class Missing : std::uint8_t { error, drop, mask };
const std::vector<std::string>& missing_names();
/// Ends the message about a value that is missing.
constexpr std::string_view missing_hint = R"(to go on, set missing = "drop" or "mask")";

/// The variables of [data] or [validation].
struct Samples {
  bool is_masked(const Column& column) const {
    return missing == Missing::mask && column.missing_values > 0;
  }
  bool is_any_masked(const std::vector<Column>& columns) const;
  std::vector<Column*> columns();

  std::vector<Column> inputs;
  std::vector<Column> targets;
  Missing missing = Missing::error;
  /// Unset if none is dropped.
  std::optional<io::Runs> kept = {};
  std::optional<Streaming> streaming = {};
};

/// Reads every sample once, for the columns' checksums and for the values that are missing. Throws
/// for one that is infinite, or missing where that is an error.
void survey(Samples& samples, const dist::Communicator& ranks);

/// The samples that are kept, as `to_batch` makes them from a tensor for each of the columns. They
/// are made now, unless they are streamed or left in their files.
Dataset dataset_of(const std::vector<Column>& columns, const Samples& samples,
                   const std::function<Batch(const std::vector<Tensor>&)>& to_batch);

/// What tells these samples from others, wherever their files are.
Config identity_of(const Samples& samples);

}  // namespace glia::job
