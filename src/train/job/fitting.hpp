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

/// Throws unless the columns are like the side's variables.
void check_variables(const Side& side, const std::vector<Column>& columns);

/// Batches of each side's joined columns, as "inputs" and "targets", after `transform`. That is
/// applied to all samples at once unless some are left in their files.
Dataset joined(const Schema& schema, const Samples& samples,
               const std::function<Batch(const Batch&)>& transform = std::identity());

/// Measures each channel of the joined samples, which the batches hold under `name`.
/// `pooled` gives all channels the same normalisation, as the rows of an image need. Each rank
/// reads a share.
void fit(Side& side, const Dataset& samples, std::string_view name, bool pooled,
         const dist::Communicator& ranks);

}  // namespace glia::job
