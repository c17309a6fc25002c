#pragma once

#include <glia/error.hpp>

#include "data/split.hpp"
#include "job/samples.hpp"

// Telling samples apart by their coordinates, or by any variable beside them.
namespace glia::job {

/// One number for each sample, as `Column::rows` counts them. The entry is one for `open_beside`,
/// a sample dimension, or "file". Text and labels become positions among the field's sorted
/// classes. A dimension without either or coordinates gives its positions, and those of a time
/// count on through the files.
io::Keys keys_of(const Samples& samples, const Config& entry);
/// Those positions, whatever coordinates it has.
io::Keys positions_along(const Samples& samples, const std::string& dimension);
/// As `keys_of`, but dates are in whole seconds from one start, whatever the files count from.
io::Keys comparable_keys(const Samples& samples, const Config& entry);

struct TimeDimension {
  std::string name;
  bool has_coordinates;
};
/// The sample dimension that has dates, or else any that is a time.
std::optional<TimeDimension> time_dimension(const Samples& samples);
/// Why the files' times do not lie on one scale, as with several calendars. Empty if they do.
std::string clash_of_times(const Samples& samples, const Config& time);

class EmptySelection : public InputError {
 public:
  using InputError::InputError;
};

/// Those of the kept samples that meet all conditions of a `where`. Throws that if there is none.
io::Runs select_samples(const Samples& samples, const Config& conditions,
                        bool is_inherited = false);
/// The same conditions without infinities, which JSON lacks.
Config with_open_ends(const Config& conditions);

}  // namespace glia::job
