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
#include "optim/method.hpp"
#include "train/changes.hpp"
#include "train/fingerprint.hpp"
#include "train/optimizer_state.hpp"
#include "train/spread_state.hpp"

#include <glia/ops.hpp>
#include <glia/text.hpp>

#include <algorithm>
#include <filesystem>
#include <map>

namespace glia {
namespace {

// Below `io::training_prefix`.
constexpr std::string_view metrics_prefix = "metrics/";
constexpr std::string_view terms_prefix = "terms/";
constexpr std::string_view callbacks_prefix = "callbacks/";
constexpr std::string_view more_prefix = "more/";
constexpr std::string_view outside_prefix = "outside/";

// Texts beside `io::checkpoint_key`, which earlier checkpoints lack.
constexpr std::string_view samples_key = "glia.samples";
constexpr std::string_view rates_key = "glia.rates";
/// Only if a callback has replaced the first schedule.
constexpr std::string_view later_schedule_key = "glia.later_schedule";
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

/// A schedule that is code shows by its rates within so many steps.
Config describe_schedule(const std::optional<optim::Schedule>& given,
                         const optim::Optimizer& optimizer, std::int64_t steps) {
  const optim::Schedule schedule = given.value_or(optim::Schedule::constant());
  if (const Config& options = schedule.config(); options != Config()) {
    return {{"schedule",
             options.contains("spans_run") ? io::without_keys(options, {"t_max"}) : options}};
  }
  Config samples;
  const auto lr = optimizer.config().get<double>("lr");
  for (std::int64_t t = 0; t < steps; t += std::clamp<std::int64_t>(steps - 1 - t, 1, 1 + t / 2))
    samples.set(fmt::format("at step {}", t), fmt::format("{:.6g}", schedule(lr, t)));
  return {{"schedule", samples}, {"steps", steps}};
}

bool has_schedule(const optim::Optimizer& optimizer, const Config& description) {
  const auto steps = description.get<std::int64_t>("steps", 0);
  return describe_schedule(optimizer.schedule(), optimizer, steps) == description;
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

Archive pack_history(std::span<const double> batch_losses, std::span<const EpochResult> epochs) {
  Archive archive;
  archive.put("batch_losses", std::vector(batch_losses.begin(), batch_losses.end()));
  std::vector<double> training, validation;
  std::map<std::string, std::vector<Tensor>> metrics;
  for (const EpochResult& epoch : epochs) {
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

void append_history(const Archive& archive, History& history) {
  std::ranges::copy(archive.get<std::vector<double>>("batch_losses"),
                    std::back_inserter(history.batch_losses));
  const auto training = archive.get<std::vector<double>>("train_losses");
  const auto validation = archive.get<std::vector<double>>("val_losses");
  for (std::size_t i = 0; i < training.size(); ++i) {
    history.epochs.push_back({training[i]});
    if (i < validation.size()) history.epochs.back().val_loss = validation[i];
  }
  // A metric may have been added in an earlier resume.
  for (const auto& [name, values] : io::under(metrics_prefix, archive.tensors)) {
    const std::int64_t count = std::min(values.size(0), std::ssize(training));
    for (std::int64_t back = 1; back <= count; ++back) {
      history.epochs.end()[-back].metrics.set(name, values[values.size(0) - back]);
    }
  }
}

/// A long history is stored in pieces, as each tensor has to fit a memory budget by itself.
std::string piece_prefix(std::size_t piece) {
  return piece == 0 ? "" : fmt::format("{}{}/", more_prefix, piece);
}

template <class T>
std::span<const T> piece_of(const std::vector<T>& all, std::size_t piece, std::size_t size) {
  const std::span<const T> rest = std::span(all).subspan(std::min(piece * size, all.size()));
  return rest.first(std::min(size, rest.size()));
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
  for (std::size_t piece = 0;; ++piece) {
    const auto losses = piece_of(history.batch_losses, piece, 8192);
    const auto epochs = piece_of(history.epochs, piece, 256);
    if (piece > 0 && losses.empty() && epochs.empty()) return archive;
    io::add_under(piece_prefix(piece), pack_history(losses, epochs).tensors, archive.tensors);
  }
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
  append_history(archive, history);
  std::map<std::string, Archive> pieces;
  for (const auto& [key, values] : io::under(more_prefix, archive.tensors)) {
    const std::size_t cut = key.find('/');
    pieces[key.substr(0, cut)].tensors.set(key.substr(cut + 1), values);
  }
  for (std::size_t piece = 1; piece <= pieces.size(); ++piece)
    append_history(pieces[std::to_string(piece)], history);
  history.compared = {history.epochs.size(), history.best_epoch()};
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

void require_folder_of(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  if (!std::filesystem::is_directory(folder))
    fail<InputError>("{}: there is no folder '{}'", path, folder.string());
}

void require_finite_weights(const nn::Module& model, std::int64_t step) {
  for (const auto& [name, values] : model.named_parameters()) {
    if (!values.trainable() || values.numel() == 0 || min(isfinite(values)).item<bool>()) continue;
    fail("'{}' is NaN or infinite after step {}; a lower learning rate may help", name, step);
  }
}

Checkpoint::Checkpoint(const Role& role, const Criterion& criterion,
                       const optim::Optimizer& optimizer, const TrainOptions& options,
                       const Dataset& data, Config samples)
    : role_(role),
      criterion_(criterion),
      optimizer_(optimizer),
      options_(options),
      first_schedule_(options.schedule ? options.schedule : optimizer.schedule()) {
  identity_ = {{"identity", options.checkpoint.identity},
               {"samples", std::move(samples)},
               {"model", io::without_keys(config_of(role), {"signature"})},
               {"frozen parameters", frozen_parameters(role)},
               {"dtype", std::string(to_string(optimizer.parameters()[0].dtype()))},
               {"optimizer", optimizer.config()},
               {"options", describe_options(options, criterion.describe())}};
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
    archive.set_text(rates_key, to_json(describe_rates(first_schedule_, length.total_steps)));
    const std::int64_t earlier_steps = optimizer_.step_count() - std::ssize(history.batch_losses);
    const Config later = describe_schedule(optimizer_.schedule(), optimizer_, length.total_steps);
    const std::optional<optim::Schedule> first =
        options_.schedule ? options_.schedule->starting_at(std::max<std::int64_t>(earlier_steps, 0))
                          : first_schedule_;
    if (later != describe_schedule(first, optimizer_, length.total_steps))
      archive.set_text(later_schedule_key, to_json(later));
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

Config Checkpoint::describe_rates(const std::optional<optim::Schedule>& schedule,
                                  std::int64_t steps) const {
  Config rates = describe_schedule(schedule, optimizer_, steps);
  const Config method = optim::Method::of(optimizer_).describe();
  if (const Config* groups = method.find("groups")) rates.set("groups", *groups);
  return rates;
}

void Checkpoint::require_same_rates(const Archive& archive) const {
  Config rates = io::stored_config(archive, rates_key, options_.checkpoint.path);
  if (rates == Config() || !role_.stages.is_root()) return;
  Config now = describe_rates(first_schedule_, rates.get<std::int64_t>("steps", 0));
  // A program may start as its callbacks had left things.
  const Config later = io::stored_config(archive, later_schedule_key, options_.checkpoint.path);
  if (!options_.schedule && has_schedule(optimizer_, later)) {
    for (Config* each : {&rates, &now}) *each = io::without_keys(*each, {"schedule", "steps"});
  }
  const std::string changes = describe_changes(rates, now);
  if (!changes.empty()) fail("cannot resume, because the run has changed:\n{}", changes);
}

void Checkpoint::restore_schedule(const Archive& archive) const {
  const std::string& path = options_.checkpoint.path;
  const Config later = io::stored_config(archive, later_schedule_key, path);
  if (later == Config() || has_schedule(optimizer_, later)) return;
  const Config description = io::stored_config(archive, io::optimizer_key, path);
  const Config* stored = description.find("schedule");
  if (stored != nullptr && *stored == optim::code_schedule) {
    fail(
        "cannot resume, because a callback had set a schedule that is code, which a file cannot "
        "hold; set it again in `on_start`");
  }
  optim::Method::of(optimizer_)
      .set_schedule(stored != nullptr ? std::optional(optim::Schedule::from_config(*stored))
                                      : std::nullopt);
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
    for (const Callback& callback : options_.callbacks) {
      if (callback.on_resume) callback.on_resume(callbacks);
    }
    // Last, as a callback may have restored what a schedule reads.
    require_same_rates(archive);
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
    restore_schedule(archive);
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
