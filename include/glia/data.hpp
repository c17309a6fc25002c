#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/random.hpp>
#include <glia/tensor_map.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace nn {
class Module;
}
namespace io {
class Runs;
}

/// How `train` reads data that do not fit in memory. Both count samples.
struct Streaming {
  /// Neighbours that are cheap to read together. An epoch takes the blocks in random order.
  std::int64_t block;
  /// So many are read ahead, and shuffled among themselves.
  std::int64_t window;
};

/// A number of samples, and a function that gathers some of them into a batch.
class Dataset {
 public:
  using Indices = std::span<const std::int64_t>;
  using Loader = std::function<Batch(Indices indices)>;

  /// No samples.
  Dataset() = default;
  Dataset(std::int64_t size, Loader loader);
  /// Tensors with the samples along their first axis.
  explicit Dataset(const TensorMap& variables);
  /// The variables "inputs" and "targets", which `train` uses unless it is given an objective.
  Dataset(const Tensor& inputs, const Tensor& targets);

  std::int64_t size() const { return size_; }
  Batch batch(Indices indices) const;
  /// These samples in this order, without a copy of them.
  Dataset subset(std::vector<std::int64_t> indices) const;
  /// The same samples, with a function applied to each batch. It must treat each sample by itself.
  Dataset map(std::function<Batch(const Batch&)> function) const;

  /// The same samples, of which `train` loads the next window in another thread while it computes.
  /// Each of the loader's tensors needs a row for each sample. Subsets and maps are streamed too.
  Dataset streamed(const Streaming& streaming) const;
  const std::optional<Streaming>& streaming() const { return streaming_; }

 private:
  friend class Batches;
  friend class io::Runs;

  std::int64_t size_ = 0;
  Loader loader_;
  /// Whether it runs no code of the user's, so that it makes no difference when a batch is loaded.
  bool is_plain_ = false;
  std::optional<Streaming> streaming_;
};

struct DataSplit {
  Dataset training;
  Dataset validation;
};

/// Holds out a fraction of the samples, rounded down, but at least one. Of streamed data it picks
/// runs of samples, so that they stay cheap to read.
DataSplit random_split(const Dataset& data, double fraction,
                       const Generator& generator = default_generator());
/// Holds out the last samples instead, as a time series needs.
DataSplit tail_split(const Dataset& data, double fraction);
/// Holds out a fraction of the groups, each with all its samples. `groups` has a number for each
/// sample, such as its time or its station.
DataSplit group_split(const Dataset& data, const Tensor& groups, double fraction,
                      const Generator& generator = default_generator());
/// Holds out the samples whose number in `values` lies from `least` to `most`.
DataSplit range_split(const Dataset& data, const Tensor& values, double least, double most);

/// Gives a model's signature the ranges of these samples, and the shifts and scales that its fields
/// ask for. A signature that has those keeps them, so that the model predicts as before, and only
/// its ranges grow. It takes in all ranks' samples, by default those of a `DataParallel`.
void fit_signature(const nn::Module& model, const Dataset& data,
                   const dist::Communicator& ranks = {});

}  // namespace glia

#pragma GCC visibility pop
