#pragma once

#include "train/job/samples.hpp"
#include "train/schema.hpp"

#include <glia/data.hpp>

namespace glia::job {

/// Where variables have their channels, as the model expects them.
enum class Channels : std::uint8_t {
  first,
  last,
  /// Each variable is one channel, and gets an axis for it.
  added,
  /// Each element is one, so that variables of any shapes can be joined.
  flat
};

/// A side of these variables, as yet without normalisation. Throws if they cannot be joined.
Side arrange(const std::vector<Column>& columns, Channels channels);

/// Throws unless the columns are like the side's variables.
void check_variables(const Side& side, const std::vector<Column>& columns);

/// Batches of a side's joined columns, as "values".
Dataset joined(const Side& side, const std::vector<Column>& columns, const Samples& samples);

struct FitOptions {
  /// Gives all channels the same normalisation, as the rows of an image need.
  bool pooled = false;
  /// Whether there are NaNs to leave out.
  bool has_missing = false;
  /// Whether each rank has samples of its own.
  bool is_local = false;
};

/// Measures each channel of the `joined` samples. Each rank reads a share.
void fit(Side& side, const Dataset& samples, const FitOptions& options,
         const dist::Communicator& ranks);

}  // namespace glia::job
