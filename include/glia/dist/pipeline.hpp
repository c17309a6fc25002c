#pragma once

#include <glia/dist/grid.hpp>
#include <glia/nn/containers.hpp>
#include <glia/train.hpp>

#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {
namespace dist {

struct PipelineOptions {
  /// The parts in which a batch goes through the stages; 0 is four for each stage.
  std::int64_t micro_batches = 0;
  /// The position of the first layer of each stage but the first.
  std::vector<std::int64_t> cuts = {};
  /// Without `cuts`: a typical input, for which the stages get equal arithmetic as far as possible.
  std::optional<TensorType> input = {};
};

/// A sequence of layers, of which each rank holds those of one stage. What passes between stages
/// has the samples along its first axis. All ranks of the grid must make and use it together.
class Pipeline {
 public:
  /// Keeps this rank's layers of a model that every rank has made. The others' memory is freed
  /// once `model` is dropped. A signature must have been fitted, and goes with the pipeline.
  Pipeline(const nn::Sequential& model, const Grid& grid, const PipelineOptions& options);
  /// For a model that no rank has room for: each gives the layers of its own stage.
  static Pipeline from_stage(const nn::Sequential& layers, const Grid& grid,
                             std::int64_t micro_batches = 0);

  const Grid& grid() const { return grid_; }
  std::int64_t micro_batches() const { return micro_batches_; }
  const std::vector<std::int64_t>& cuts() const { return cuts_; }
  /// This rank's layers, under the names that they have in the whole model.
  const nn::Module& stage() const { return stage_; }
  std::vector<Parameter> parameters() const { return stage_.parameters(); }

  /// Of the whole model.
  Config config() const;
  /// The whole model's state on the root, and an empty one elsewhere.
  nn::State gather_state() const;
  /// Not part of the API.
  detail::SignatureSlot* signature_slot() const { return signature_.get(); }

 private:
  friend class Relay;
  Pipeline(const Grid& grid, const nn::Sequential& layers, std::int64_t micro_batches);

  Grid grid_;
  /// The stages again, so that their messages never meet the user's.
  Communicator links_;
  std::int64_t micro_batches_;
  std::vector<std::int64_t> cuts_;
  nn::Sequential stage_;
  Config config_;
  std::shared_ptr<detail::SignatureSlot> signature_;
};

}  // namespace dist

/// As for a module. The optimizer has the pipeline's `parameters()`.
History train(const dist::Pipeline& pipeline, const Dataset& data,
              const optim::Optimizer& optimizer, const TrainOptions& options = {});
optim::RunLength run_length(const dist::Pipeline& pipeline, const Dataset& data,
                            const TrainOptions& options);

/// Each pipeline takes the samples that its first stage gives, and all its ranks get the outputs.
Tensor predict(const dist::Pipeline& pipeline, const Tensor& samples,
               std::int64_t batch_size = 256);

/// The root writes the file that the whole model would give in one process.
void save(const dist::Pipeline& pipeline, const std::string& path);

}  // namespace glia

#pragma GCC visibility pop
