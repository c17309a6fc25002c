#pragma once

#include "job/column.hpp"

#include <glia/config.hpp>

#include <set>

namespace glia::job {

/// Ends the message about a value that is missing.
constexpr std::string_view missing_hint = R"(to go on, set missing = "drop" or "mask")";

class SourceFiles;

/// The variables of [data], [validation] or [test].
struct Samples {
  bool is_masked(const Column& column) const {
    return missing == Missing::mask && column.missing_values > 0;
  }
  std::vector<Column*> columns();
  /// The samples that are kept, as `Column::rows` counts them. Or those at some positions among
  /// them, in rising order.
  io::Runs numbers() const;
  io::Runs numbers_of(const io::Runs& positions) const { return numbers().at(positions.sorted()); }

  /// Whether one of their files has such a variable or coordinate.
  bool has(const std::string& name) const;
  /// That name, or a table of "file" and "variable", as one more column. It is repeated by the
  /// names of its dimensions, and is not scanned. Text is left in its `labels`.
  Column open_beside(const Config& entry) const;

  std::vector<Column> inputs;
  std::vector<Column> targets;
  std::optional<Column> weights = {};
  /// The files and the dimensions along which the samples lie.
  std::vector<io::FileCount> grid = {};
  /// Until it is reset, tables stay in memory as text.
  std::shared_ptr<SourceFiles> sources = {};
  Missing missing = Missing::error;
  /// Unset if none is dropped, or left out by `where`.
  std::optional<io::Runs> kept = {};
  std::optional<Streaming> streaming = {};
  /// All that were read, each as in `Column::first_file`.
  std::set<std::string> files = {};
  /// What its tables without a header seem to call their columns.
  std::set<Names> mentioned_names = {};
  /// What the user should know of how they were read.
  Names notes = {};
};

/// An earlier one of `Samples::columns` with the very same values, or null.
const Column* twin_of(const Column& column, const Samples& samples);

/// Reads every sample once, for the columns' checksums and for the values that are missing. Throws
/// for one that is infinite, or missing where that is an error.
void scan(Samples& samples, const dist::Communicator& ranks);

/// "x", for "x_train" and for "val-x".
std::string without_part(const std::string& name);
/// Puts the columns in the order of a model's fields. Throws unless they are those fields. With
/// `ignores_part`, "x_test" is the model's "x_train".
void match_fields(std::vector<Column>& columns, std::span<const Field> fields, bool ignores_part);
/// The same for the inputs and the targets, whose text it turns into positions among the classes.
void match_samples(Samples& samples, const Signature& signature, bool ignores_part);
/// Throws, with its place, for a value of such samples that the signature's field cannot take.
void check_values(const Samples& samples, const Signature& signature);

/// The samples that are kept, as `to_batch` makes them from a tensor for each of the columns. They
/// are made now, unless they are streamed or left in their files.
Dataset dataset_of(const std::vector<Column>& columns, const Samples& samples,
                   const std::function<Batch(const std::vector<Tensor>&)>& to_batch);

/// What tells these samples from others, wherever their files are.
Config identity_of(const Samples& samples);

}  // namespace glia::job
