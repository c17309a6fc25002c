#include <glia/rollout.hpp>

#include "core/fail.hpp"
#include "data/windows.hpp"
#include "job/field_settings.hpp"
#include "job/forecasts.hpp"
#include "job/job.hpp"
#include "job/job_file.hpp"
#include "job/supervised.hpp"
#include "job/weights.hpp"
#include "nn/signed.hpp"
#include "signature/rollout.hpp"

#include <algorithm>
#include <map>

namespace glia::job {
namespace {

/// `steps` of [rollout]: one number, or a table by the epoch from which each holds.
class StepSchedule {
 public:
  explicit StepSchedule(const Config& setting) {
    const Config table = setting.kind() == Config::Kind::table ? setting : Config{{"1", setting}};
    for (const std::string& key : table.keys()) {
      constexpr std::size_t most_digits = 9;
      const Config& steps = table[key];
      if (key.empty() || key[0] == '0' || key.size() > most_digits ||
          key.find_first_not_of("0123456789") != key.npos)
        steps.refuse(fmt::format(
            "'{}' is no epoch; write 'steps' as {{ 1 = 1, 11 = 4 }}, for 4 steps from epoch 11 on",
            key));
      if (steps.as<int>() < 1)
        steps.refuse(fmt::format("a rollout needs at least 1 step, not {}", steps.as<int>()));
      by_epoch_[std::stoll(key)] = steps.as<int>();
    }
    if (!by_epoch_.contains(1)) setting.refuse("'steps' must begin with epoch 1");
  }

  int in_epoch(std::int64_t epoch) const { return std::prev(by_epoch_.upper_bound(epoch))->second; }
  int most() const {
    return std::ranges::max_element(by_epoch_, {}, [](auto& each) { return each.second; })->second;
  }

 private:
  std::map<std::int64_t, int> by_epoch_;
};

/// The state is both an input and a target.
Config with_inputs_and_targets(const Config& section) {
  if (!section.contains("state")) {
    if (section.contains("forcings")) section["forcings"].refuse("'forcings' needs 'state'");
    return section;
  }
  if (section.contains("inputs"))
    section["inputs"].refuse("beside 'state', list the other inputs as 'forcings'");
  const auto after_state = [&](const char* key) {
    Config entries =
        Config::list(one_or_many(section["state"])).set_origin(section["state"].origin());
    if (entries.items().empty()) entries.refuse("'state' names no variable");
    for (const Config& entry : one_or_many(value_or(section, key, Config::list())))
      entries.push_back(entry);
    return entries;
  };
  Config plain =
      Config{{"inputs", after_state("forcings")}, {"targets", after_state("targets")}}.set_origin(
          section.origin());
  for (const std::string& key : section.keys()) {
    if (key != "state" && key != "forcings" && key != "targets") plain.set(key, section[key]);
  }
  return plain;
}

/// The job as a supervised one whose samples are single times, with the time varying fastest.
Config job_of_single_times(Config job) {
  const Config time = value_or(value_or(job, "rollout", {}), "time", "time");
  const bool is_new = !required_section(job, "model").contains("from");
  const bool has_named_time = time.kind() == Config::Kind::text &&
                              !io::is_axis_number(time.as<std::string>()) &&
                              (is_new || value_or(job, "rollout", {}).contains("time"));
  const Config& data = required_section(job, "data");
  if (is_new && !data.contains("state") && !data.contains("inputs"))
    data.refuse("[data] needs 'state'");
  for (const std::string name : {"data", "validation", "test"}) {
    if (!job.contains(name)) continue;
    Config section = with_inputs_and_targets(job[name]);
    if (section.contains("sample_dims") ||
        (name == "data" && (is_new || job[name].contains("state")))) {
      const Config given = value_or(section, "sample_dims", Config::list());
      std::vector<Config> dims = one_or_many(given);
      std::erase(dims, time);
      section.set("sample_dims", Config::list(dims).push_back(time).set_origin(given.origin()));
    }
    // Times that are drawn at random would leave no window whole.
    const Config group = value_or(section, "group", false);
    if (section.contains("fraction") && (group == Config(false) || group == time)) {
      if (!section.contains("split")) section.set("split", "tail");
      if (section["split"] == Config("random")) {
        section["split"].refuse(
            "times that are drawn at random leave few windows whole; hold out the last times with "
            "split = \"tail\", or whole trajectories with a 'group' such as \"member\" or "
            "\"file\"");
      }
      if (has_named_time && !section.contains("group")) section.set("group", time);
    }
    job.set(name, section);
  }
  return job;
}

/// Each of the model's fields once, by its name, for any of the samples.
Dataset single_times(const Samples& samples, const Signature& signature) {
  std::map<std::string, Column> columns;
  for (std::size_t i = 0; i < samples.inputs.size(); ++i)
    columns.emplace(signature.inputs[i].name, samples.inputs[i]);
  for (std::size_t i = 0; i < samples.targets.size(); ++i) {
    const Column& target = samples.targets[i];
    const Column& taken = columns.emplace(signature.outputs[i].name, target).first->second;
    if (taken.checksum == target.checksum) continue;
    fail<InputError>(
        "{} differs from {}, but a state is one series, whose later times are its targets",
        target.origin(), taken.origin());
  }
  return {samples.targets[0].shape()[0], [columns](Dataset::Indices indices) {
            Batch batch;
            for (const auto& [name, column] : columns) batch.set(name, column.rows(indices));
            return batch;
          }};
}

/// The same with any "sample_weight".
Dataset weighted_times(const Samples& samples, const nn::Module& model,
                       const io::Windows& windows) {
  const Codec& codec = nn::codec_of(model);
  Dataset times = single_times(samples, codec.signature);
  if (!samples.weights) return times;
  const DType dtype = nn::dtype_of_weights(model);
  const Batch first =
      io::window_batches(times, windows, codec.signature).batch(std::array<std::int64_t, 1>{0});
  const PortWeights lined_up(
      samples, codec,
      codec.encode(codec.inputs_in(first), codec.targets_in(first), dtype, /*masks=*/false));
  return {times.size(),
          [times, lined_up, dtype, weights = *samples.weights](Dataset::Indices indices) {
            Batch batch = times.batch(indices);
            batch.set("sample_weight", lined_up(weights.rows(indices).to(dtype)));
            return batch;
          }};
}

class RolloutTask final : public SupervisedVariant {
 public:
  explicit RolloutTask(const TaskContext& context)
      : context_(context),
        settings_(value_or(context.job, "rollout", Config::table())),
        schedule_(value_or(settings_, "steps", 1)),
        validation_steps_(at_least(settings_, "validation_steps", 1, schedule_.most())),
        noise_(at_least<double>(settings_, "noise", 0, 0)) {
    check_keys(settings_, {"time", "history", "increments", "steps", "validation_steps", "noise"});
    settings_.set("steps", value_or(settings_, "steps", 1)).set("noise", noise_);
  }

  void adapt(Signature& signature, const Samples& samples, const ModelSection& network) override {
    network.refuse_if_stored(settings_, {"history", "increments"});
    const bool is_new = network.stored() == nullptr;
    rollout_ =
        is_new ? Signature::Rollout{.time = "time", .history = at_least(settings_, "history", 1, 1)}
               : rollout_of(signature);
    if (const Config* time = settings_.find("time"))
      rollout_.time =
          time->kind() == Config::Kind::integer ? to_string(*time) : time->as<std::string>();
    if (samples.targets[0].is_in_table) keep_member_columns(signature, samples, network.stored());
    sample_dims_ = signature.outputs[0].sample_dims;
    const io::Timeline& timeline =
        timeline_.emplace(timeline_of(samples, rollout_, sample_dims_, context_.job));
    if (rollout_.step == 0 && timeline.has_times())
      std::tie(rollout_.step, rollout_.units) = std::pair(timeline.step(), timeline.step_units());
    signature.rollout = rollout_;
    if (!is_new) return;
    // Weights from elsewhere have learnt to give the whole state, unless the job says otherwise.
    const bool has_increments =
        settings_.get("increments", !context_.job["model"].contains("from"));
    settings_.set("history", rollout_.history).set("increments", has_increments);
    for (Field& field : signature.outputs) {
      if (has_increments && std::ranges::count(signature.inputs, field.name, &Field::name) > 0)
        field.increment_of = field.name;
    }
    add_history(signature);
    rollout_of(signature);
  }

  /// Unlike longer windows, those of one step begin at all times.
  Dataset fitting_samples(const JobData& data, const nn::Module& model) const override {
    const Signature& signature = nn::codec_of(model).signature;
    return io::window_batches(single_times(data.samples, signature), training_windows(data, 1),
                              signature);
  }

  void make_batches(TaskSetup& setup, const JobData& data,
                    const std::optional<Samples>& validation) override {
    const auto batches_of = [&](const Samples& samples, const io::Windows& windows,
                                std::shared_ptr<const io::WindowCut> cut) {
      const Dataset all = io::window_batches(weighted_times(samples, setup.model, windows), windows,
                                             *setup.model.signature(), std::move(cut));
      return samples.streaming
                 ? all.streamed(io::streaming_of_windows(*samples.streaming, windows.length()))
                 : all;
    };
    const auto cut = std::make_shared<io::WindowCut>(io::WindowCut{schedule_.in_epoch(1)});
    setup.training = batches_of(data.samples, training_windows(data, schedule_.most()), cut);
    settle_streaming(setup, data.samples);
    if (validation) {
      const io::Timeline own = timeline_of(*validation, rollout_, sample_dims_, context_.job);
      setup.options.validation = batches_of(
          *validation, windows_of(own, validation->numbers(), validation_steps_, "validation"),
          nullptr);
    } else if (data.parts.validation.size() > 0) {
      const io::Runs held = data.samples.numbers_of(data.parts.validation);
      setup.options.validation =
          batches_of(data.samples,
                     windows_of(timeline_.value(), held, validation_steps_, "validation"), nullptr);
    }
    setup.options.objective = rollout_objective(setup.model, noise_);
    // The epoch alone decides, so a resumed run goes on as it was. Another length is another plan.
    const auto choose_cut = [cut, schedule = schedule_](const Progress& progress) {
      const std::int64_t ended = std::ssize(progress.history.epochs);
      *cut = {schedule.in_epoch(ended + 1), ended};
    };
    setup.options.callbacks.push_back({.on_epoch = choose_cut, .on_start = choose_cut});
    describe(setup);
  }

 private:
  /// The model remembers which columns name a trajectory, for `eval` and `predict`.
  void keep_member_columns(Signature& signature, const Samples& samples,
                           const Signature* stored) const {
    Names dims;
    for (const Config& entry :
         one_or_many(value_or(context_.job["data"], "sample_dims", Config::list()))) {
      if (entry.kind() != Config::Kind::text) continue;
      const auto name = entry.as<std::string>();
      if (name == "time" || name == rollout_.time || io::is_axis_number(name)) continue;
      if (!samples.has(name))
        entry.refuse(fmt::format("{} has no column '{}', which sample_dims names",
                                 samples.targets[0].path, name));
      dims.push_back(name);
    }
    if (dims.empty() && stored != nullptr) {
      dims = stored->outputs[0].sample_dims;
      std::erase_if(dims, [&](const std::string& name) {
        return name == rollout_.time || !samples.has(name);
      });
    }
    if (dims.empty()) return;
    dims.push_back(rollout_.time);
    for (std::vector<Field>* side : {&signature.inputs, &signature.outputs}) {
      for (Field& field : *side) field.sample_dims = dims;
    }
  }

  io::Windows windows_of(const io::Timeline& timeline, const io::Runs& numbers, int steps,
                         const std::string& part) const {
    io::Windows windows(timeline, rollout_.history + steps, numbers);
    if (windows.size() > 0) return windows;
    context_.job[part == "training" ? "data" : part].refuse(fmt::format(
        "a history of {} and {} steps need {} times in a row, but the {} part has at most {}",
        rollout_.history, steps, windows.length(), part, windows.longest_run()));
  }

  io::Windows training_windows(const JobData& data, int steps) const {
    return windows_of(timeline_.value(), data.samples.numbers_of(data.parts.training), steps,
                      "training");
  }

  /// A job's table and a checkpoint count windows, where the samples' own choice counts times.
  void settle_streaming(TaskSetup& setup, const Samples& samples) const {
    if (!samples.streaming) return;
    if (!context_.checkpoint.empty() ||
        value_or(context_.job["data"], "stream", {}).kind() == Config::Kind::table)
      setup.training = setup.training.streamed(*samples.streaming);
    const Streaming streaming = setup.training.streaming().value_or(*samples.streaming);
    const Config setting{{"block", streaming.block}, {"window", streaming.window}};
    setup.resolved.set("data", Config(setup.resolved["data"]).set("stream", setting));
  }

  void describe(TaskSetup& setup) const {
    const io::Timeline& timeline = timeline_.value();
    const Config losses = loss_setting(setup.model.signature()->outputs);
    setup.options.checkpoint.identity.set("loss", losses).set("gaps in time", timeline.checksum());
    setup.resolved.set("train", {{"loss", losses}}).set("rollout", settings_);
    std::int64_t trajectories = 0;
    for (const io::Stretch& stretch : timeline.stretches()) trajectories += stretch.trajectories;
    setup.notes.push_back(fmt::format(
        "a sample is a window of {} times{}; unbroken trajectories: {}",
        rollout_.history + schedule_.most(),
        timeline.has_times() ? " that are " + timeline.describe_step(timeline.step()) + " apart"
                             : "",
        trajectories));
  }

  const TaskContext& context_;
  Config settings_;
  const StepSchedule schedule_;
  const int validation_steps_;
  const double noise_;
  Signature::Rollout rollout_;
  Names sample_dims_;
  /// That of [data].
  std::optional<io::Timeline> timeline_;
};

}  // namespace

JobTask rollout_task() {
  JobTask task = supervised_task();
  task.name = "rollout";
  task.sections.emplace_back("rollout");
  task.prepare = [](const TaskContext& given) {
    const Config job = job_of_single_times(given.job);
    const TaskContext context{job, given.options, given.seed, given.dtype, given.checkpoint};
    RolloutTask rollout(context);
    try {
      return prepare_variant(context, rollout);
    } catch (const InputError& error) {
      // A split misses the times before the timeline does.
      const std::string_view message = error.what();
      if (message.find("no dimension 'time'; its") != message.npos)
        fail<InputError>(
            "{}\nName the dimension of the times as 'time' in [rollout] (rollout.time)", message);
      if (message.find("no column 'time'") == message.npos ||
          message.find("[rollout]") != message.npos)
        throw;
      fail<InputError>(
          "{}\nName the column of the times as 'time' in [rollout], or set time = 0 there if the "
          "rows are a step apart",
          message);
    }
  };
  return task;
}

}  // namespace glia::job
