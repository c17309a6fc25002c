#pragma once

#include "data/runs.hpp"
#include "memory/manager.hpp"

#include <future>
#include <mutex>

namespace glia {

/// As `Dataset::batch`, but a user's loader need not know the shapes of an empty batch.
Batch load_samples(const Dataset& data, Dataset::Indices indices);

/// One rank's batches of a streamed data set. A pass lines up the blocks in random order, cuts the
/// line into windows of whole batches, and shuffles each. None of that depends on the number of
/// ranks, and each keeps only its own part of a window.
class WindowStream {
 public:
  /// Positions in the line.
  struct Layout {
    std::int64_t batches;
    /// Also takes the number of batches, for the end of the last.
    std::function<std::int64_t(std::int64_t batch)> start_of;
    std::function<io::Run(std::int64_t batch)> own_part;
  };

  /// While this lives, the reading thread is not inside the loader.
  struct Pause {
    std::unique_lock<std::recursive_mutex> queue, loader;
  };

  WindowStream(Dataset data, Layout layout);

  /// Starts a pass, which is in the data's own order unless there is a seed. What the loader
  /// draws from the default generator follows from `noise_seed`.
  void start(std::optional<std::uint64_t> seed, std::uint64_t noise_seed);
  /// Each call after the first of a pass must ask for the next batch.
  Batch take(std::int64_t batch);
  bool starts_window(std::int64_t batch) const { return batch % batches_per_window_ == 0; }
  /// The position in the data set of a row of this rank's part.
  std::int64_t index_of(std::int64_t batch, std::int64_t row) const;
  Pause pause() const { return {std::unique_lock(queue_), std::unique_lock(loader_)}; }

 private:
  struct Window {
    Batch tensors;
    /// Where the own part of each batch starts in the tensors, and the last ends.
    std::vector<std::int64_t> starts;
  };

  std::int64_t sample_at(std::int64_t position) const;
  /// The batches of a window.
  io::Run batches_in(std::int64_t window) const;
  /// The order in which they take its positions in the line.
  std::vector<std::int64_t> order_in(std::int64_t window) const;
  Window load(std::int64_t window) const;
  Batch read(Dataset::Indices indices) const;
  /// Loads the line from `start` on. Each sample has a place in the result, or -1 for none.
  Batch assemble(std::int64_t start, const std::vector<std::int64_t>& places,
                 std::int64_t samples) const;
  void move_to(std::int64_t window);

  Dataset data_;
  Layout layout_;
  std::int64_t block_;
  std::int64_t batches_per_window_;
  std::optional<std::uint64_t> seed_;
  std::uint64_t noise_seed_ = 0;
  std::vector<std::int64_t> block_order_;
  /// The position at which the data's last block ends, which may be short.
  std::int64_t short_block_end_ = 0;
  std::optional<memory::Reservation> reservation_;
  /// The reader holds the first only until it has the second, so a pause is next in turn.
  mutable std::recursive_mutex queue_, loader_;
  Window current_;
  /// Last, as it waits for a thread that uses the others.
  std::future<Window> next_;
};

}  // namespace glia
