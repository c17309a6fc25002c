#include "train/checkpoint.hpp"

#include "core/precision.hpp"
#include "dist/agreement.hpp"
#include "io/blame.hpp"
#include "io/checksum.hpp"
#include "io/config_json.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "train/changes.hpp"
#include "train/spread_state.hpp"

#include <glia/ops.hpp>

#include <filesystem>
#include <map>
#include <set>

namespace glia {
namespace {

// Below `io::training_prefix`.
constexpr std::string_view metrics_prefix = "metrics/";
constexpr std::string_view callbacks_prefix = "callbacks/";

Config architecture_of(const Role& role) {
  return role.pipeline != nullptr ? role.pipeline->config() : role.model.config();
}

/// The same on any number of stages.
Config frozen_parameters(const Role& role) {
  Archive own;
  for (const auto& [name, parameter] : role.model.named_parameters()) {
    if (!parameter.trainable()) own.set_text(name, "");
  }
  std::set<std::string> names;
  for (const auto& [name, text] : gather_archives(role.stages, own).texts) names.insert(name);
  return Config::list({names.begin(), names.end()});
}

Config describe_options(const TrainOptions& options) {
  const Precision precision = options.precision.value_or(PrecisionScope::current());
  return {{"loss", options.objective ? Config("an objective") : options.loss.config()},
          {"batch size", options.batch_size},
          {"accumulate", options.accumulate},
          {"clip_norm", options.clip_norm},
          {"shuffle", options.shuffle},
          {"seed", options.seed ? Config(*options.seed) : Config()},
          {"precision", name_of(precision)}};
}

/// A step can spoil the weights without its loss showing it, and the last checkpoint is then worth
/// more than a new one.
void require_no_nan(const nn::Module& model, std::int64_t step) {
  for (const auto& [name, values] : model.named_parameters()) {
    if (values.numel() == 0 || !max(isnan(values)).item<bool>()) continue;
    fail("'{}' is NaN after step {}; a lower learning rate or clip_norm may help", name, step);
  }
}

Archive pack_progress(const Position& position, const History& history) {
  Archive archive;
  archive.put("seed", static_cast<std::int64_t>(position.seed));
  archive.put("is_within_epoch", position.is_within_epoch);
  archive.put("batches", position.batches);
  archive.put("loss_sum", position.loss.sum);
  archive.put("loss_weight", position.loss.weight);
  archive.put("batch_losses", history.batch_losses);
  std::vector<double> training, validation;
  std::map<std::string, std::vector<Tensor>> metrics;
  for (const EpochResult& epoch : history.epochs) {
    training.push_back(epoch.train_loss);
    if (epoch.val_loss) validation.push_back(*epoch.val_loss);
    for (const auto& [name, value] : epoch.metrics) metrics[name].push_back(value);
  }
  archive.put("train_losses", training);
  archive.put("val_losses", validation);
  if (history.epochs.empty()) return archive;
  for (const std::string& name : history.epochs.back().metrics.names()) {
    archive.put(std::string(metrics_prefix) + name, stack(metrics[name]));
  }
  return archive;
}

void unpack_progress(const Archive& archive, Position& position, History& history) {
  position = {static_cast<std::uint64_t>(archive.get<std::int64_t>("seed")),
              archive.get<bool>("is_within_epoch"),
              archive.get<std::int64_t>("batches"),
              {archive.get<double>("loss_sum"), archive.get<double>("loss_weight")}};
  history.batch_losses = archive.get<std::vector<double>>("batch_losses");
  const auto validation = archive.get<std::vector<double>>("val_losses");
  for (const double loss : archive.get<std::vector<double>>("train_losses")) {
    const std::size_t epoch = history.epochs.size();
    history.epochs.push_back({loss});
    if (epoch < validation.size()) history.epochs.back().val_loss = validation[epoch];
  }
  // A metric may have been added in an earlier resume.
  for (const auto& [name, values] : io::under(metrics_prefix, archive.tensors)) {
    const std::int64_t count = std::min(values.size(0), std::ssize(history.epochs));
    for (std::int64_t back = 1; back <= count; ++back) {
      history.epochs.end()[-back].metrics.set(name, values[values.size(0) - back]);
    }
  }
}

Config identity_in(const Archive& archive, const std::string& path) {
  if (archive.find_text(Checkpoint::key) == nullptr) {
    fail<InputError>("{}: the file is damaged, or is not a checkpoint", path);
  }
  return io::stored_config(archive, Checkpoint::key, path);
}

/// Empty if there is no file.
Archive read_checkpoint(const std::string& path, const Config& identity) {
  if (!std::filesystem::exists(path)) return {};
  io::InputFile file(path);
  Archive archive = io::read_archive(file);
  const Config before = identity_in(archive, path);
  io::remove_checksum(archive, path);
  if (const std::string changes = describe_changes(before, identity); !changes.empty()) {
    fail<InputError>("{}: cannot resume, because the run has changed:\n{}", path, changes);
  }
  return archive;
}

}  // namespace

Checkpoint::Checkpoint(const Role& role, const optim::Optimizer& optimizer,
                       const TrainOptions& options, Config samples)
    : role_(role), optimizer_(optimizer), options_(options) {
  identity_ = {{"identity", options.checkpoint.identity},
               {"samples", std::move(samples)},
               {"model", architecture_of(role)},
               {"frozen parameters", frozen_parameters(role)},
               {"dtype", std::string(to_string(optimizer.parameters()[0].dtype()))},
               {"optimizer", optimizer.config()},
               {"options", describe_options(options)}};
  // Better now than after the first hours of work.
  const std::filesystem::path folder =
      std::filesystem::absolute(options.checkpoint.path).parent_path();
  if (role.world.is_root() && !std::filesystem::is_directory(folder)) {
    fail<InputError>("{}: there is no folder '{}'", options.checkpoint.path, folder.string());
  }
}

void Checkpoint::save(const Position& position, const History& history) const {
  require_no_nan(role_.model, std::ssize(history.batch_losses));
  const nn::State weights = role_.pipeline ? role_.pipeline->gather_state() : role_.model.state();
  const TensorMap optimizer_state = gather_optimizer_state(role_, optimizer_);
  const std::vector<Tensor> streams = role_.world.gather(default_generator().state());
  Archive callbacks;
  for (const Callback& callback : options_.callbacks) {
    if (callback.on_save) callback.on_save(callbacks);
  }
  if (role_.replicas.is_root()) callbacks = gather_archives(role_.stages, callbacks);

  if (role_.world.is_root()) {
    Archive training = pack_progress(position, history);
    training.put("random", stack(streams));
    io::add_under(callbacks_prefix, callbacks.tensors, training.tensors);
    Archive archive = io::model_archive(architecture_of(role_), weights);
    io::add_under(io::optimizer_prefix, optimizer_state, archive.tensors);
    io::add_under(io::training_prefix, training.tensors, archive.tensors);
    for (const auto& [name, text] : callbacks.texts) archive.set_text(name, text);
    archive.set_text(io::optimizer_key, io::to_json(optimizer_.config()));
    archive.set_text(key, io::to_json(identity_));
    io::add_checksum(archive);
    glia::save(archive, options_.checkpoint.path);
  }
  // A launcher may end the root as soon as another rank has left.
  role_.world.barrier();
}

void Checkpoint::load(const optim::RunLength& length, Position& position, History& history) const {
  const std::string& path = options_.checkpoint.path;
  const Archive archive = broadcast_archive(
      role_.world, role_.world.is_root() ? read_checkpoint(path, identity_) : Archive());
  if (archive.tensors.empty()) return;
  io::blaming(path, [&] {
    const Archive training{io::under(io::training_prefix, archive.tensors)};
    unpack_progress(training, position, history);
    if (const std::int64_t steps = std::ssize(history.batch_losses); steps > length.total_steps) {
      fail("cannot resume at step {}, as the run now ends at step {}", steps, length.total_steps);
    }
    if (role_.pipeline != nullptr) {
      load_own_weights(role_.model, archive.tensors);
    } else {
      io::load_weights(role_.model, archive, path);
    }
    load_own_state(role_, optimizer_, io::under(io::optimizer_prefix, archive.tensors));
    const Tensor& streams = training.tensors["random"];
    default_generator().state().assign(
        streams[role_.world.rank() % std::max<std::int64_t>(streams.size(0), 1)]);
    const Archive callbacks{io::under(callbacks_prefix, training.tensors), archive.texts};
    for (const Callback& callback : options_.callbacks) {
      if (callback.on_resume) callback.on_resume(callbacks);
    }
  });
}

Config describe_data(const Dataset& data, std::int64_t training, std::int64_t validation) {
  const std::optional<Streaming>& streaming = data.streaming();
  return {{"training", training},
          {"validation", validation},
          {"streaming", streaming ? Shape{streaming->block, streaming->window} : Shape()}};
}

Config progress_in(const io::ArrayFile& checkpoint) {
  const auto length_of = [&](const char* name) {
    return checkpoint.info(checkpoint.find(std::string(io::training_prefix) + name)).shape.numel();
  };
  return {{"steps", length_of("batch_losses")}, {"epochs", length_of("train_losses")}};
}

Shape streaming_in_checkpoint(const std::string& path) {
  return identity_in(io::open_array_file(path)->metadata(), path)["samples"].get<Axes>("streaming");
}

}  // namespace glia
