#include "train/checkpoint.hpp"

#include "core/precision.hpp"
#include "dist/agreement.hpp"
#include "io/architecture.hpp"
#include "io/blame.hpp"
#include "io/checksum.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "nn/module_state.hpp"
#include "train/changes.hpp"
#include "train/spread_state.hpp"

#include <glia/ops.hpp>
#include <glia/text.hpp>

#include <filesystem>
#include <map>

namespace glia {
namespace {

// Below `io::training_prefix`.
constexpr std::string_view metrics_prefix = "metrics/";
constexpr std::string_view terms_prefix = "terms/";
constexpr std::string_view callbacks_prefix = "callbacks/";

Config config_of(const Role& role) {
  return role.pipeline != nullptr ? role.pipeline->config() : role.model.config();
}

Config describe_options(const TrainOptions& options, const Config& loss) {
  const Precision precision = options.precision.value_or(PrecisionScope::current());
  return {{"loss", loss},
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
  for (const auto& [name, mean] : position.loss.terms) {
    const std::string prefix = name.empty() ? "" : fmt::format("{}{}/", terms_prefix, name);
    archive.put(prefix + "loss_sum", mean.sum);
    archive.put(prefix + "loss_weight", mean.weight);
  }
  archive.put("batch_losses", history.batch_losses);
  std::vector<double> training, validation;
  std::map<std::string, std::vector<Tensor>> metrics;
  for (const EpochResult& epoch : history.epochs) {
    training.push_back(epoch.train_loss);
    if (epoch.val_loss) validation.push_back(*epoch.val_loss);
    // They are stored back from the last epoch, for as far as each goes without a gap.
    std::erase_if(metrics, [&](const auto& entry) { return !epoch.metrics.contains(entry.first); });
    for (const auto& [name, value] : epoch.metrics) metrics[name].push_back(value);
  }
  archive.put("train_losses", training);
  archive.put("val_losses", validation);
  for (const auto& [name, values] : metrics)
    archive.put(std::string(metrics_prefix) + name, stack(values));
  return archive;
}

void unpack_progress(const Archive& archive, Position& position, History& history) {
  position = {static_cast<std::uint64_t>(archive.get<std::int64_t>("seed")),
              archive.get<bool>("is_within_epoch"), archive.get<std::int64_t>("batches")};
  const auto add_term = [&](const std::string& name, const std::string& prefix) {
    position.loss.terms.emplace_back(name,
                                     WeightedMean{archive.get<double>(prefix + "loss_sum"),
                                                  archive.get<double>(prefix + "loss_weight")});
  };
  if (archive.tensors.contains("loss_sum")) add_term("", "");
  for (const std::string& key : io::under(terms_prefix, archive.tensors).names()) {
    const std::string name = key.substr(0, key.rfind('/'));
    if (key.ends_with("/loss_sum")) add_term(name, fmt::format("{}{}/", terms_prefix, name));
  }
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
  if (archive.find_text(io::checkpoint_key) == nullptr) {
    fail<InputError>("{}: the file is damaged, or is not a checkpoint", path);
  }
  return io::stored_config(archive, io::checkpoint_key, path);
}

/// Empty if there is no file.
Archive read_checkpoint(const std::string& path, Config identity, const Codec* codec) {
  if (!std::filesystem::exists(path)) return {};
  io::InputFile file(path);
  Archive archive = io::read_archive(file);
  identity_in(archive, path);
  io::remove_checksum(archive, path);
  archive = io::migrated(std::move(archive), path);
  const std::optional<Signature> signature = io::stored_signature(archive, path);
  Config before = identity_in(archive, path);
  before.set("signature", dist::describe_fields(signature ? &*signature : nullptr));
  identity.set("signature", dist::describe_fields(codec != nullptr ? &codec->signature : nullptr));
  if (const std::string changes = describe_changes(before, identity); !changes.empty()) {
    fail<InputError>("{}: cannot resume, because the run has changed:\n{}", path, changes);
  }
  return archive;
}

}  // namespace

Checkpoint::Checkpoint(const Role& role, const Criterion& criterion,
                       const optim::Optimizer& optimizer, const TrainOptions& options,
                       Config samples)
    : role_(role), criterion_(criterion), optimizer_(optimizer), options_(options) {
  identity_ = {{"identity", options.checkpoint.identity},
               {"samples", std::move(samples)},
               {"model", io::without_keys(config_of(role), {"signature"})},
               {"frozen parameters", frozen_parameters(role)},
               {"dtype", std::string(to_string(optimizer.parameters()[0].dtype()))},
               {"optimizer", optimizer.config()},
               {"options", describe_options(options, criterion.describe())}};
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
    Archive archive = io::model_archive(config_of(role_), weights);
    io::add_under(io::optimizer_prefix, optimizer_state, archive.tensors);
    io::add_under(io::training_prefix, training.tensors, archive.tensors);
    for (const auto& [name, text] : callbacks.texts) archive.set_text(name, text);
    archive.set_text(io::optimizer_key, to_json(optimizer_.config()));
    archive.set_text(io::checkpoint_key, to_json(identity_));
    io::add_checksum(archive);
    glia::save(archive, options_.checkpoint.path);
  }
  // A launcher may end the root as soon as another rank has left.
  role_.world.barrier();
}

/// The weights go with the transforms that they were trained under.
void Checkpoint::adopt_signature(const Archive& archive) const {
  const std::optional<Signature> stored = io::stored_signature(archive, options_.checkpoint.path);
  if (!stored) return;
  if (!criterion_.is_encoded()) {
    nn::require_adoptable(*stored, role_.signature);
    role_.signature->replace(*stored);
  } else if (!have_same_transforms(*stored, criterion_.codec()->signature)) {
    fail("cannot resume, because the normalisation has changed");
  }
}

bool Checkpoint::load(const optim::RunLength& length, Position& position, History& history) const {
  const std::string& path = options_.checkpoint.path;
  const Archive archive = broadcast_archive(
      role_.world,
      role_.world.is_root() ? read_checkpoint(path, identity_, criterion_.codec()) : Archive());
  if (archive.tensors.empty()) return false;
  io::blaming(path, [&] {
    const Archive training{io::under(io::training_prefix, archive.tensors)};
    unpack_progress(training, position, history);
    if (const std::int64_t steps = std::ssize(history.batch_losses); steps > length.total_steps) {
      fail("cannot resume at step {}, as the run now ends at step {}", steps, length.total_steps);
    }
    adopt_signature(archive);
    if (role_.pipeline != nullptr) {
      load_own_weights(role_.model, {archive.tensors, {}, io::child_signatures(archive, path)});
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
  return true;
}

Config describe_data(const Dataset& data, std::int64_t training, std::int64_t validation) {
  const std::optional<Streaming>& streaming = data.streaming();
  return {{"training", training},
          {"validation", validation},
          {"streaming", streaming ? Shape{streaming->block, streaming->window} : Shape()}};
}

void adopt_training(const nn::Module& model, const Archive& archive, const std::string& path) {
  const Config optimizer = io::stored_config(archive, io::optimizer_key, path);
  if (optimizer == Config()) return;
  Signature signature = *model.signature();
  signature.training.set("optimizer", optimizer);
  signature.training.set("has_groups", archive.tensors.contains("optimizer/lr.1"));
  if (archive.find_text(io::checkpoint_key) != nullptr) {
    const Config identity = identity_in(archive, path);
    const Config& options = identity["options"];
    signature.training.set("frozen", identity["frozen parameters"]);
    for (const char* key : {"clip_norm", "precision"}) signature.training.set(key, options[key]);
    // A stored signature has its own losses.
    if (archive.find_text(io::signature_key) == nullptr) {
      for (Field& field : signature.outputs) field.loss = options["loss"];
    }
  }
  model.signature_slot()->replace(std::move(signature));
}

}  // namespace glia
