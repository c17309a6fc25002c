#pragma once

#include "job/samples.hpp"

// Cutting the samples of [data] into parts.
namespace glia::job {

enum class Part : std::uint8_t { training, validation, test };

/// Positions among the kept samples. A part that has files of its own is empty here.
struct Parts {
  /// From a data set of all kept samples.
  DataSplit of(const Dataset& all) const;
  const io::Runs& operator[](Part part) const;

  io::Runs training, validation, test;
};

/// In a signature's `training`, the split with which the model was trained.
constexpr const char* split_key = "split";

/// Whether [validation] or [test] takes its samples from those of [data]. Throws for keys that do
/// not go together.
bool is_cut_out(const Config& section);

/// A split is a table. "validation" and "test" are such sections with their defaults filled in,
/// "block" is that of streamed samples or 0, and "data" is a checksum. "where" is that of [data],
/// and so is "missing" unless it is the model's. This gives the job's split,
/// which follows a `stored` model's and a `checkpoint`'s where the job leaves something open.
Config choose_split(const Config& job, const Samples& samples, std::uint64_t seed,
                    const Signature* stored, const Config& checkpoint, Names& notes);
/// The split of a run that has ended. Throws unless these are its samples.
Config recorded_split(const Config& job, const Samples& samples, const Signature& model);

/// Throws if parts overlap, or one would be empty.
Parts split_samples(const Samples& samples, const Config& split);
/// Throws if the job's parts would score a model on samples that it has learnt. `read` gives the
/// samples of another [data], for a job that selects otherwise than the model's run.
void refuse_learnt_samples(const Config& job, const Samples& samples, const Parts& parts,
                           const Signature& stored,
                           const std::function<Samples(const Config&)>& read);

}  // namespace glia::job
