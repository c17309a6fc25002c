// How a model is spread over stages, and put together again.
#include <glia/dist/data_parallel.hpp>
#include <glia/dist/pipeline.hpp>
#include <glia/text.hpp>

#include "dist/agreement.hpp"
#include "io/model_archive.hpp"
#include "signature/codec.hpp"
#include "train/pipeline/cuts.hpp"
#include "train/replication.hpp"

#include <numeric>

namespace glia {
namespace dist {
namespace {

/// The layers are all that a pipeline runs.
void require_plain(const nn::Sequential& model, const Grid& grid) {
  if (is_true_anywhere(grid.world(), model.config().type() == "extended_sequential")) {
    fail_together("Pipeline: the model's class has a forward pass of its own");
  }
}

nn::Sequential own_layers(const nn::Sequential& model, const Grid& grid,
                          const PipelineOptions& options) {
  return guarded(grid.world(), [&] {
    const Alone alone;
    require_plain(model, grid);
    require_same(grid.world(), "models", describe_model(model));
    if (const detail::SignatureSlot* slot = model.signature_slot()) {
      if (is_true_anywhere(grid.world(), !slot->codec->is_fitted())) {
        fail_together("Pipeline: call fit_signature first, while the model is whole");
      }
      if (slot->codec->inputs.ports.size() + slot->codec->outputs.ports.size() > 2) {
        fail_together("Pipeline: the signature must have one input port and one output port");
      }
      for (const Signature::Law& law : slot->codec->signature.laws) {
        if (law.penalty > 0)
          fail_together("Pipeline: it has one loss, so the law '{}' cannot have a penalty",
                        law.name);
      }
    }
    const std::vector<std::int64_t> bounds = stage_bounds(model, grid.pipeline().size(), options);
    require_same(grid.world(), "stages", to_string(Shape(bounds)));
    const int stage = grid.pipeline().rank();
    return nn::Sequential(
        std::vector(model.begin() + bounds[stage], model.begin() + bounds[stage + 1]));
  });
}

Config broadcast_config(const Communicator& ranks, const Config& own, int root) {
  return config_from_json(broadcast_text(ranks, to_json(own), root), "");
}

/// A list of the state's tensors, each as its name alone, of its ties, with their sources, and of
/// its signatures, with their configs.
Config names_of(const nn::State& state) {
  Config names = Config::list();
  for (const auto& [name, tensor] : state.tensors) names.push_back(Config::list({name}));
  for (const auto& [name, source] : state.ties) names.push_back(Config::list({name, source}));
  for (const auto& [name, signature] : state.signatures)
    names.push_back(Config::list({name, signature->to_config()}));
  return names;
}

}  // namespace

Pipeline::Pipeline(const nn::Sequential& model, const Grid& grid, const PipelineOptions& options)
    : Pipeline(grid, own_layers(model, grid, options), options.micro_batches) {
  config_ = model.without_signature().config();
  if (const auto signature = model.signature()) {
    signature_ = std::make_shared<detail::SignatureSlot>();
    signature_->replace(*signature);
    broadcast_signature(grid.world(), signature_.get());
  }
  if (model.context() != Context()) stage_.set_context(model.context());
}

Pipeline Pipeline::from_stage(const nn::Sequential& layers, const Grid& grid,
                              std::int64_t micro_batches) {
  Pipeline pipeline(grid, layers, micro_batches);
  Config all = Config::list();
  for (int stage = 0; stage < grid.pipeline().size(); ++stage) {
    const Config part = broadcast_config(grid.pipeline(), layers.config()["layers"], stage);
    for (const Config& layer : part.items()) all.push_back(layer);
  }
  pipeline.config_ = layers.config().set("layers", all);
  return pipeline;
}

Pipeline::Pipeline(const Grid& grid, const nn::Sequential& layers, std::int64_t micro_batches)
    : grid_(grid), micro_batches_(micro_batches == 0 ? 4 * grid.pipeline().size() : micro_batches) {
  guarded(grid.world(), [&] {
    require_same(grid.world(), "pipelines", fmt::format("{} micro-batches", micro_batches_));
    require_plain(layers, grid);
    if (is_true_anywhere(grid.world(), layers.signature() != nullptr)) {
      fail_together("Pipeline: a signature belongs to the whole model, not to a stage");
    }
    if (micro_batches < 0) fail_together("there cannot be {} micro-batches", micro_batches);
    if (is_true_anywhere(grid.world(), layers.parameters().empty())) {
      fail_together("Pipeline: every stage needs parameters");
    }
    const Shape counts = gather_numbers(grid.pipeline(), std::ssize(layers));
    std::partial_sum(counts.begin(), counts.end() - 1, std::back_inserter(cuts_));
    std::int64_t position = grid.pipeline().is_root() ? 0 : cuts_[grid.pipeline().rank() - 1];
    for (const nn::Module& layer : layers) {
      stage_.add(layer.name().empty() ? layer.named(std::to_string(position)) : layer);
      ++position;
    }
    replicate(grid.world(), grid.data(), stage_);
    links_ = grid.pipeline().split(0);
  });
}

Config Pipeline::config() const {
  Config whole = config_;
  if (signature_) whole.set("signature", signature_->codec->signature.to_config());
  return whole;
}

nn::State Pipeline::gather_state() const {
  if (!grid_.data().is_root()) return {};
  const Communicator& stages = links_;
  nn::State state = stage_.state();
  const std::vector<Tensor> lists = stages.gather(to_tensor(to_json(names_of(state))));
  if (!stages.is_root()) {
    for (const auto& [name, tensor] : state.tensors) stages.send(tensor, 0);
    return {};
  }
  for (int stage = 1; stage < stages.size(); ++stage) {
    const Config names = config_from_json(to_text(lists[stage]), "");
    for (const Config& entry : names.items()) {
      const auto name = entry.items()[0].as<std::string>();
      if (state.tensors.contains(name)) fail("Pipeline: two stages have a '{}'", name);
      if (entry.items().size() == 1) {
        state.tensors.set(name, stages.receive(stage));
      } else if (const Config& value = entry.items()[1]; value.kind() == Config::Kind::table) {
        state.signatures.emplace_back(name,
                                      std::make_shared<Signature>(Signature::from_config(value)));
      } else {
        state.ties.emplace_back(name, value.as<std::string>());
      }
    }
  }
  if (signature_)
    state.signatures.emplace_back("", std::make_shared<Signature>(signature_->codec->signature));
  return state;
}

}  // namespace dist

void save(const dist::Pipeline& pipeline, const std::string& path) {
  const dist::Communicator& world = pipeline.grid().world();
  dist::guarded(world, [&] {
    const nn::State state = pipeline.gather_state();
    if (world.is_root()) save(io::model_archive(pipeline.config(), state), path);
    world.barrier();
  });
}

}  // namespace glia
