#include "train/checkpoint.hpp"

#include "core/hash.hpp"
#include "core/precision.hpp"
#include "dist/agreement.hpp"
#include "io/architecture.hpp"
#include "io/blame.hpp"
#include "io/checksum.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "nn/module_state.hpp"
#include "train/changes.hpp"
#include "train/fingerprint.hpp"
#include "train/optimizer_state.hpp"
#include "train/preflight.hpp"
#include "train/spread_state.hpp"

#include <glia/ops.hpp>
#include <glia/text.hpp>

#include <algorithm>
#include <filesystem>

namespace glia {
namespace {

// Below `io::training_prefix`.
constexpr std::string_view callbacks_prefix = "callbacks/";
constexpr std::string_view outside_prefix = "outside/";

// Texts beside `io::checkpoint_key`, which earlier checkpoints lack.
constexpr std::string_view samples_key = "glia.samples";
constexpr std::string_view evaluating_key = "glia.evaluating";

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

Names evaluating_parts(const nn::Module& model) {
  Names paths;
  for (const auto& [path, module] : model.named_modules()) {
    if (!module.training()) paths.push_back(path);
  }
  return paths;
}

/// The lists cover all stages.
void restore_switches(const nn::Module& model, const Config& frozen, const Config& evaluating) {
  const auto lists = [](const Config& list, const std::string& path) {
    return std::ranges::count(list.items(), Config(path)) > 0;
  };
  for (const auto& [path, parameter] : model.named_parameters())
    parameter.set_trainable(!lists(frozen, path));
  for (const auto& [path, module] : model.named_modules()) {
    if (module.training() == lists(evaluating, path)) module.train(!module.training());
    if (path.empty() || !module.parameters().empty()) continue;
    lists(frozen, path + ".*") ? module.freeze() : module.unfreeze();
  }
}

Config identity_in(const Archive& archive, const std::string& path) {
  if (archive.find_text(io::checkpoint_key) == nullptr) {
    fail<InputError>("{}: the file is damaged, or is not a checkpoint", path);
  }
  return io::stored_config(archive, io::checkpoint_key, path);
}

/// Empty if there is no file.
Archive read_checkpoint(const std::string& path, Config& own, const Codec* codec) {
  if (!std::filesystem::exists(path)) return {};
  io::InputFile file(path);
  Archive archive = io::read_archive(file);
  identity_in(archive, path);
  io::remove_checksum(archive, path);
  archive = io::migrated(std::move(archive), path);
  const std::optional<Signature> signature = io::stored_signature(archive, path);
  Config before = identity_in(archive, path);
  // A program may start as its callbacks had left things.
  constexpr const char* frozen = "frozen parameters";
  if (own[frozen] == io::stored_config(archive, io::frozen_key, path))
    own.set(frozen, before[frozen]);
  Config identity = own;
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
                       const RunAverage& average, const Dataset& data, Config samples)
    : role_(role),
      criterion_(criterion),
      optimizer_(optimizer),
      options_(options),
      average_(average),
      rates_(optimizer, options) {
  identity_ = {{"identity", options.checkpoint.identity},
               {"samples", std::move(samples)},
               {"model", io::without_keys(config_of(role), {"signature"})},
               {"frozen parameters", frozen_parameters(role)},
               {"dtype", std::string(to_string(optimizer.parameters()[0].dtype()))},
               {"optimizer", optimizer.config()},
               {"options", describe_options(options, criterion.describe())}};
  if (options.average) identity_.set("average", describe_average(options));
  const std::string& path = options.checkpoint.path;
  if (role.world.is_root()) require_folder_of(path);
  std::error_code error;
  const bool is_taken =
      role.world.is_root() && std::filesystem::file_size(path, error) > 0 && !error;
  if (!options.checkpoint.resume && dist::is_true_anywhere(role.world, is_taken)) {
    dist::fail_together(
        "{} exists already; go on from it with `resume = true`, give another path, or remove it",
        path);
  }
  if (role.world.is_root()) {
    const std::string name = std::filesystem::path(path).filename();
    const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
    claim_.emplace(
        folder / fmt::format(".{:016x}.lock", hash_bytes(std::as_bytes(std::span(name)), 0)), path,
        "give another path");
  }
  outside_.emplace(role, criterion, optimizer, options, data);
  // A task that encodes its samples puts what they come from into the identity.
  if (criterion.is_encoded() || !role.stages.is_root()) return;
  const dist::Communicator holders = options.local_data ? role.replicas : dist::Communicator();
  if (!options.local_data && !role.replicas.is_root()) return;
  const std::string where = holders.size() > 1 ? fmt::format(" on {} ranks", holders.size()) : "";
  samples_.set("training samples" + where, fingerprint(data, holders));
  samples_.set("validation samples" + where, fingerprint(options.validation, holders));
}

void Checkpoint::save(const optim::RunLength& length, const Position& position,
                      const History& history) {
  require_finite_weights(role_.model, std::ssize(history.batch_losses));
  const nn::State weights = role_.pipeline ? role_.pipeline->gather_state() : role_.model.state();
  const std::vector<Tensor> streams = role_.world.gather(default_generator().state());
  Archive callbacks;
  average_.save(callbacks);
  for (const Callback& callback : options_.callbacks) {
    if (callback.on_save) callback.on_save(callbacks);
  }
  if (role_.replicas.is_root()) callbacks = gather_archives(role_.stages, callbacks);
  // After `on_save`, as a resume runs the objective once after `on_resume`.
  const TensorMap outside = outside_->gather();
  const Config frozen = of_all_stages(role_, io::frozen_parts(role_.model));
  const Config evaluating = of_all_stages(role_, evaluating_parts(role_.model));

  Archive archive;
  if (role_.world.is_root()) {
    Archive training = pack_progress(position, history);
    io::add_under(callbacks_prefix, callbacks.tensors, training.tensors);
    io::add_under(outside_prefix, outside, training.tensors);
    archive = io::model_archive(config_of(role_), weights);
    io::add_under(io::training_prefix, training.tensors, archive.tensors);
    archive.tensors.set(io::random_name, stack(streams));
    for (const auto& [name, text] : callbacks.texts) archive.set_text(name, text);
    archive.set_text(io::checkpoint_key, to_json(identity_));
    archive.set_text(samples_key, to_json(samples_));
    archive.set_text(io::frozen_key, to_json(frozen));
    archive.set_text(evaluating_key, to_json(evaluating));
    rates_.save(archive, length, std::ssize(history.batch_losses));
    claim_->renew();
  }
  save_with_optimizer(role_, optimizer_, std::move(archive), options_.checkpoint.path);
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

void Checkpoint::require_same_data(const Archive& archive) const {
  const Config before = io::stored_config(archive, samples_key, options_.checkpoint.path);
  std::string change;
  for (const std::string& part : samples_.keys()) {
    if (!before.contains(part) || !change.empty()) continue;
    if (const auto name = changed_variable(before[part], samples_[part]))
      change = fmt::format("the {} have changed in '{}'", part, *name);
  }
  change = dist::broadcast_text(role_.world, change);
  if (!change.empty())
    dist::fail_together("{}: cannot resume, because {}", options_.checkpoint.path, change);
}

bool Checkpoint::load(const optim::RunLength& length, Position& position, History& history) {
  const std::string& path = options_.checkpoint.path;
  Archive archive;
  if (role_.world.is_root()) archive = read_checkpoint(path, identity_, criterion_.codec());
  // Each rank gets only its share of these.
  const TensorMap moments = io::under(io::optimizer_prefix, archive.tensors);
  for (const auto& [name, values] : std::exchange(archive.tensors, {})) {
    if (!name.starts_with(io::optimizer_prefix)) archive.tensors.set(name, values);
  }
  archive = broadcast_archive(role_.world, archive);
  if (archive.tensors.empty()) return false;
  require_same_data(archive);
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
    load_own_state(role_, optimizer_, moments);
    const Tensor& streams = archive.tensors[io::random_name];
    default_generator().state().assign(
        streams[role_.world.rank() % std::max<std::int64_t>(streams.size(0), 1)]);
    const Archive callbacks{io::under(callbacks_prefix, training.tensors), archive.texts};
    average_.resume(callbacks);
    for (const Callback& callback : options_.callbacks) {
      if (callback.on_resume) callback.on_resume(callbacks);
    }
    // Last, as a callback may have restored what a schedule reads.
    if (role_.stages.is_root()) rates_.require_same(archive);
    unfinished_ = {io::under(outside_prefix, training.tensors), archive.texts};
    earlier_ranks_ = streams.size(0);
  });
  if (claim_) claim_->renew();
  return true;
}

void Checkpoint::finish_loading() {
  const std::string& path = options_.checkpoint.path;
  const Archive archive = std::exchange(unfinished_, {});
  // Earlier checkpoints hold none of this.
  if (archive.tensors.empty()) return;
  io::blaming(path, [&] {
    restore_switches(role_.model, io::stored_config(archive, io::frozen_key, path),
                     io::stored_config(archive, evaluating_key, path));
    rates_.restore_schedule(archive);
    outside_->restore(archive.tensors, earlier_ranks_);
  });
}

Config describe_data(const Dataset& data, std::int64_t training, std::int64_t validation) {
  const std::optional<Streaming>& streaming = data.streaming();
  return {{"training", training},
          {"validation", validation},
          {"streaming", streaming ? Shape{streaming->block, streaming->window} : Shape()}};
}

void adopt_training(const nn::Module& model, const Archive& archive, const std::string& path) {
  const Config optimizer = io::stored_optimizer(archive, path);
  if (optimizer == Config()) return;
  Signature signature = *model.signature();
  signature.training.set("optimizer", optimizer);
  signature.training.set("has_groups", archive.tensors.contains("optimizer/lr.1"));
  Config settings = io::stored_config(archive, io::settings_key, path);
  Config frozen = io::stored_config(archive, io::frozen_key, path);
  if (frozen == Config() && archive.find_text(io::checkpoint_key) != nullptr) {
    const Config identity = identity_in(archive, path);
    settings = identity["options"];
    frozen = identity["frozen parameters"];
  }
  if (frozen != Config()) signature.training.set("frozen", frozen);
  if (settings != Config()) {
    for (const char* key : {"clip_norm", "precision"}) signature.training.set(key, settings[key]);
    // A stored signature has its own losses.
    if (archive.find_text(io::signature_key) == nullptr) {
      for (Field& field : signature.outputs) field.loss = settings["loss"];
    }
  }
  model.signature_slot()->replace(std::move(signature));
}

}  // namespace glia
