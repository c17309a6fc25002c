#pragma once

#include "train/job/sources.hpp"
#include "train/schema.hpp"

#include <glia/data.hpp>

namespace glia::job {

/// Where variables have their channels, as the model expects them.
enum class Channels : std::uint8_t {
  first,
  last,
  /// Each variable is one channel, and gets an axis for it.
  added
};

/// A side of these variables, as yet without normalisation. Throws if they cannot be joined.
Side arrange(const std::vector<Column>& columns, Channels channels);

/// The columns as one tensor. Throws unless they are like the side's variables.
Tensor join(const Side& side, const std::vector<Column>& columns);

/// Measures each channel of the joined samples, which the batches hold under `name`.
/// `pooled` gives all channels the same normalisation, as the rows of an image need.
void fit(Side& side, const Dataset& samples, std::string_view name, bool pooled);

}  // namespace glia::job
