#pragma once

#include "job/column.hpp"

#include <glia/config.hpp>

#include <set>

namespace glia::job {

/// Ends the message about a value that is missing.
constexpr std::string_view missing_hint = R"(to go on, set missing = "drop" or "mask")";

/// The variables of [data] or [validation].
struct Samples {
  bool is_masked(const Column& column) const {
    return missing == Missing::mask && column.missing_values > 0;
  }
  std::vector<Column*> columns();

  std::vector<Column> inputs;
  std::vector<Column> targets;
  Missing missing = Missing::error;
  /// Unset if none is dropped.
  std::optional<io::Runs> kept = {};
  std::optional<Streaming> streaming = {};
  /// All that were read, each as in `Column::first_file`.
  std::set<std::string> files = {};
  /// What its tables without a header seem to call their columns.
  std::set<Names> mentioned_names = {};
  /// What the user should know of how they were read.
  Names notes = {};
};

/// Reads every sample once, for the columns' checksums and for the values that are missing. Throws
/// for one that is infinite, or missing where that is an error.
void scan(Samples& samples, const dist::Communicator& ranks);

/// Puts the columns in the order of a model's fields. Throws unless they are those fields. With
/// `ignores_part`, "x_test" is the model's "x_train".
void match_fields(std::vector<Column>& columns, const std::vector<Field>& fields,
                  bool ignores_part);

/// The samples that are kept, as `to_batch` makes them from a tensor for each of the columns. They
/// are made now, unless they are streamed or left in their files.
Dataset dataset_of(const std::vector<Column>& columns, const Samples& samples,
                   const std::function<Batch(const std::vector<Tensor>&)>& to_batch);

/// What tells these samples from others, wherever their files are.
Config identity_of(const Samples& samples);

}  // namespace glia::job
