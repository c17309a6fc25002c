#pragma once

#include <glia/data.hpp>
#include <glia/dist/communicator.hpp>

#include <optional>

namespace glia {

/// One rank's share of a batch.
struct SizedBatch {
  Batch batch;
  /// The number of samples, which the tensors need not show.
  std::int64_t samples;
  /// Those on the ranks before this one, and on all.
  std::int64_t first_sample;
  std::int64_t all_samples;
};

/// Cuts a data set into batches, and those into a share for each rank.
class Batches {
 public:
  struct Options {
    std::int64_t batch_size;
    /// Whether each rank has samples of its own, or all have the same.
    bool is_local;
    /// A last batch of fewer samples joins the one before it.
    std::int64_t least_samples = 1;
    /// Whether this rank needs the tensors, or only their sizes.
    bool loads = true;
  };

  Batches(const Dataset& data, const dist::Communicator& ranks, const Options& options);

  /// On all ranks together.
  std::int64_t samples() const { return samples_; }
  std::int64_t count() const { return count_; }

  /// Starts a pass, which is in the data's own order unless there is a seed.
  void start(std::optional<std::uint64_t> seed);
  bool done() const { return taken_ == count_; }
  SizedBatch next();

 private:
  SizedBatch load(Dataset::Indices own, std::int64_t first, std::int64_t all) const;

  const Dataset& data_;
  dist::Communicator ranks_;
  Options options_;
  std::int64_t samples_;
  /// Of local data: the samples on the ranks before this one.
  std::int64_t earlier_samples_ = 0;
  std::int64_t count_;
  std::vector<std::int64_t> order_;
  std::int64_t taken_ = 0;
};

}  // namespace glia
