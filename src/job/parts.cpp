#include "job/parts.hpp"

#include "io/blame.hpp"
#include "job/job_file.hpp"
#include "job/selection.hpp"
#include "job/sources.hpp"
#include "signature/units.hpp"
#include "train/criterion.hpp"

#include <algorithm>
#include <cctype>

namespace glia::job {
namespace {

constexpr std::array held_out_sections{"test", "validation"};

/// The same for the same samples, however they are read.
Config checksum_of(const Samples& samples) {
  std::uint64_t sum = samples.numbers().size();
  for (const Column& target : samples.targets) sum += target.checksum;
  for (const Column& input : samples.inputs) sum += input.checksum;
  return fmt::format("{:016x}", sum);
}

/// Null unless the model has learnt from these very samples.
const Config* split_of(const Signature* model, const Samples& samples) {
  const Config* split = model != nullptr ? model->training.find(split_key) : nullptr;
  return split != nullptr && value_or(*split, "data", {}) == checksum_of(samples) ? split : nullptr;
}

bool takes_tail(const Config& section) {
  return value_or(section, "split", "random").choice({"random", "tail"}) == 1;
}

bool has_one_key(const io::Keys& keys, const io::Runs& chosen) {
  const std::int64_t first = chosen[0];
  const auto own = keys.read(std::array{first}).to(DType::float64).item<double>();
  const auto other =
      keys.read(std::array{chosen[chosen.size() - 1]}).to(DType::float64).item<double>();
  return own == other &&
         io::select(chosen, keys, [&](double key) { return key != own; }).size() == 0;
}

bool is_time_of(const Samples& samples, const Config& group) {
  const std::optional<TimeDimension> time = time_dimension(samples);
  return time && group == Config(time->name);
}

/// Files that each count their one time from their own start are still apart in time, and so are
/// positions whose time was never written.
io::Keys groups_of(const Samples& samples, const Config& group) {
  const bool is_time = is_time_of(samples, group);
  if (!is_time || clash_of_times(samples, group).empty()) {
    // One moment is rounded otherwise in each file's units.
    io::Keys keys = (samples.grid.size() > 1 ? comparable_keys : keys_of)(samples, group);
    const auto is_gap = [](double key) { return std::isnan(key); };
    if (!is_time || (!has_one_key(keys, samples.numbers()) &&
                     io::select(samples.numbers(), keys, is_gap).size() == 0))
      return keys;
  }
  return positions_along(samples, group.as<std::string>());
}

bool is_single_time(const io::ArrayFile& file, const std::string& name) {
  return (is_time({name}) || name == "valid_time") && file.info(name).shape.numel() == 1;
}

/// Whether each of several files has just one time, which is no sample dimension.
bool are_snapshots(const Samples& samples) {
  const io::FileCount& first = samples.grid[0];
  if (samples.grid.size() < 2 || !first.file || io::sample_dimensions(first).empty()) return false;
  const Column& target = samples.targets[0];
  for (std::size_t i = 0; i < target.field.axes.size(); ++i) {
    if (target.field.shape[i] == 1 && is_time(target.field.axes[i])) return true;
  }
  return std::ranges::any_of(first.file->names(), [&](const std::string& name) {
    return is_single_time(*first.file, name);
  });
}

/// Tiles or members may each have a file for the same time.
Config group_of_snapshots(const Samples& samples) {
  if (has_one_key(keys_of(samples, "file"), samples.numbers())) return false;
  for (const std::string& name : samples.grid[0].file->names()) {
    if (!is_single_time(*samples.grid[0].file, name)) continue;
    try {
      if (io::distinct_keys(samples.numbers(), groups_of(samples, name)).size() > 1) return name;
    } catch (const InputError&) {
      // Times that cannot be compared leave the files to go by.
    }
  }
  return "file";
}

/// For a sample dimension that only its name or its growth shows to be a time.
Config group_of_records(const Samples& samples) {
  const Names names = io::sample_dimensions(samples.grid[0]);
  if (names.size() < 2) return false;
  Names likely;
  std::ranges::copy_if(names, std::back_inserter(likely), [](std::string name) {
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const Names usual{"t", "date", "step", "hour", "day", "month", "year"};
    return name.find("time") != name.npos || std::ranges::count(usual, name) > 0;
  });
  if (const auto file = samples.grid[0].file->annotations("/")) {
    std::ranges::copy_if(
        file->dimensions, std::back_inserter(likely),
        [&](const std::string& name) { return std::ranges::count(names, name) > 0; });
  }
  if (likely.empty()) return false;
  for (const std::string& name : {likely[0], std::string("file")}) {
    if (clash_of_times(samples, name).empty() &&
        !has_one_key(keys_of(samples, name), samples.numbers()))
      return name;
  }
  return false;
}

/// For rows that have their time beside them, in numbers or dates, and share it with others.
Config group_of_rows(const Samples& samples, bool needs_order) try {
  for (const std::string name : {"time", "Time", "TIME"}) {
    if (!samples.has(name)) continue;
    const io::Keys keys = keys_of(samples, name);
    // Any spelling tells dates apart, but only one sorts them. "Lunch" is no date.
    const auto is_no_date = [&](const std::string& text) {
      const auto digits = std::ranges::count_if(text, [](char x) { return x >= '0' && x <= '9'; });
      return needs_order ? text.find('-') != 4 : digits < 3;
    };
    if (std::ranges::count(samples.targets, keys.field.name, &Column::variable) > 0 ||
        std::ranges::any_of(keys.field.classes, is_no_date))
      return false;
    // So many show it, and take little memory.
    const io::Runs all = samples.numbers(),
                   some = all.at(io::all_samples(std::min<std::int64_t>(all.size(), 1 << 20)));
    const io::Runs dated = io::select(some, keys, [](double key) { return !std::isnan(key); });
    const bool repeats = std::ssize(io::distinct_keys(dated, keys)) < dated.size();
    return repeats && !has_one_key(keys, all) ? Config(name) : Config(false);
  }
  return false;
} catch (const InputError& error) {
  // A gap is left for the split to refuse. Otherwise it is not one value for each sample.
  return std::string_view(error.what()).ends_with(missing_hint) ? Config("time") : Config(false);
}

/// What a plain fraction has to keep whole, or false if each sample has a time of its own, or all
/// have one.
Config usual_group(const Samples& samples, bool needs_order) {
  const std::optional<TimeDimension> time = time_dimension(samples);
  if (!time) {
    if (are_snapshots(samples)) return group_of_snapshots(samples);
    const Config rows = group_of_rows(samples, needs_order);
    return rows != Config(false) ? rows : group_of_records(samples);
  }
  const io::Keys keys = groups_of(samples, time->name);
  double last = -HUGE_VAL;
  bool is_rising = true;
  keys.visit(samples.numbers(), [&](Dataset::Indices /*samples*/, std::span<const double> times) {
    for (const double each : times) is_rising &= std::exchange(last, each) < each;
  });
  return is_rising || has_one_key(keys, samples.numbers()) ? Config(false) : Config(time->name);
}

/// `pool` has positions among the kept samples, as the result does.
io::Split split_by_fraction(const Samples& samples, const io::Runs& pool, const Config& section,
                            std::int64_t block) {
  const auto fraction = section.get<double>("fraction");
  const Generator generator(~section.get<std::uint64_t>("seed", 0));
  if (const Config group = value_or(section, "group", false); group != Config(false)) {
    io::Keys keys = groups_of(samples, group);
    keys.read = [read = keys.read, kept = samples.numbers()](Dataset::Indices positions) {
      return read(kept.at(positions));
    };
    return io::split_groups(pool, keys, fraction, takes_tail(section) ? nullptr : &generator);
  }
  const io::Split cut = takes_tail(section)
                            ? io::split_off_tail(pool.size(), fraction)
                            : io::split_at_random(pool.size(), fraction, block, generator);
  return {pool.at(cut.rest), pool.at(cut.held_out)};
}

io::Runs positions_where(const Samples& samples, const Config& conditions) {
  io::Runs numbers = select_samples(samples, conditions), positions;
  if (!samples.kept) return numbers;
  const io::Runs& kept = *samples.kept;
  numbers.visit([&](const io::Run& run) {
    positions.add({kept.count_before(run.first), run.size});
  });
  return positions;
}

/// What some positions have of the variables in a `where`.
std::string extent_of(const Samples& samples, const io::Runs& positions, const Config& conditions) {
  Names extents;
  for (const std::string& name : conditions.keys())
    extents.push_back(keys_of(samples, name).extent(samples.numbers_of(positions)));
  return fmt::format("{}", fmt::join(extents, ", and "));
}

/// The samples of [data] under the `where` and the `missing` of a model's run. Unset if those are
/// the job's own, or do not suit these files.
std::optional<Samples> as_selected_before(const Config& data, const Samples& samples,
                                          const Signature& model,
                                          const std::function<Samples(const Config&)>& read) try {
  const Config& split = model.training[split_key];
  const Config conditions = value_or(split, "where", Config::table());
  const Config missing =
      value_or(split, "missing", missing_names()[static_cast<int>(model.missing)]);
  if (conditions == with_open_ends(value_or(data, "where", Config::table())) &&
      (missing == Config("drop")) == (samples.missing == Missing::drop))
    return {};
  Config section;
  for (const std::string& key : data.keys()) {
    if (key != "where" && key != "weight") section.set(key, data[key]);
  }
  if (!conditions.keys().empty()) section.set("where", conditions);
  return read(section.set("missing", missing));
} catch (const InputError&) {
  return {};
}

}  // namespace

DataSplit Parts::of(const Dataset& all) const {
  if (training.size() == all.size()) return {all, {}};
  return {training.of(all), validation.size() > 0 ? validation.of(all) : Dataset()};
}

const io::Runs& Parts::operator[](Part part) const {
  return part == Part::training ? training : part == Part::validation ? validation : test;
}

bool is_cut_out(const Config& section) {
  const Names fraction_keys{"fraction", "split", "seed", "group"};
  check_keys(section, source_keys_and(fraction_keys));
  const bool has_fraction = section.contains("fraction");
  for (const std::string& key : section.keys()) {
    if ((std::ranges::count(fraction_keys, key) > 0) == has_fraction) continue;
    section[key].refuse(
        fmt::format("'{}' {} 'fraction'", key, has_fraction ? "cannot go with" : "needs"));
  }
  return has_fraction || section.keys() == Names{"where"};
}

Config choose_split(const Config& job, const Samples& samples, std::uint64_t seed,
                    const Signature* stored, const Config& checkpoint, Names& notes) {
  // Another split than a trained model's own would score it on samples that it has learnt.
  const Config trained = stored != nullptr ? stored->training : Config();
  const Config earlier = value_or(trained, split_key, {});
  const bool has_same_data = split_of(stored, samples) != nullptr;
  const std::int64_t block = samples.streaming ? samples.streaming->block : 0;
  Config split{{"data", checksum_of(samples)}, {"block", has_same_data ? earlier["block"] : block}};
  if (const Config* conditions = job["data"].find("where"))
    split.set("where", with_open_ends(*conditions));
  if (stored != nullptr && samples.missing < stored->missing)
    split.set("missing", missing_names()[static_cast<int>(samples.missing)]);
  for (const std::string name : held_out_sections) {
    if (!job.contains(name) || !is_cut_out(job[name])) continue;
    Config section = job[name];
    if (section.contains("where")) {
      split.set(name, section.set("where", with_open_ends(section["where"])));
      continue;
    }
    const Config before = value_or(earlier, name, {});
    section.set("split", value_or(section, "split", "random"));
    if (!takes_tail(section)) {
      const auto usual = trained.get(split_seed_key, static_cast<std::int64_t>(seed));
      section.set("seed", at_least<std::int64_t>(section, "seed", 0, before.get("seed", usual)));
    }
    if (section.contains("group")) {
      const Config& group = section["group"];
      if (group != Config(false) && group.kind() != Config::Kind::text)
        group.refuse("'group' names a variable, a dimension or \"file\", or is false");
    } else if (has_same_data && before.contains("fraction")) {
      section.set("group", value_or(before, "group", false));
    } else if (const Config time = usual_group(samples, takes_tail(section));
               time != Config(false)) {
      // Earlier releases split single samples.
      const Config resumed =
          value_or(value_or(value_or(checkpoint, "run", {}), "identity", {}), name, {});
      const bool is_old =
          resumed.contains("fraction")
              ? !resumed.contains("group")
              : earlier == Config() && trained.contains(split_seed_key) && !takes_tail(section);
      section.set("group", is_old ? Config(false) : time);
      notes.push_back(
          is_old ? fmt::format("{}: single samples are held out, as in the earlier run, so one "
                               "'{}' is on both sides",
                               name, time.as<std::string>())
                 : fmt::format("{}: each '{}' is held out or trained on as a whole", name,
                               time.as<std::string>()));
    }
    if (const Config group = value_or(section, "group", false); is_time_of(samples, group)) {
      if (const std::string clash = clash_of_times(samples, group); !clash.empty())
        notes.push_back(
            fmt::format("{}: no two files count as sharing a time, since {}", name, clash));
    }
    split.set(name, section);
  }
  return split;
}

Config recorded_split(const Config& job, const Samples& samples, const Signature& model) {
  if (const Config* split = split_of(&model, samples)) return *split;
  if (model.training.contains(split_key)) {
    fail<InputError>("{} has changed since the model was trained, so its parts are unknown",
                     samples.targets[0].path);
  }
  // A model from before splits were recorded has only its resolved job.
  const Config stream = value_or(job["data"], "stream", {});
  Config split{{"block", stream.get<std::int64_t>("block", 0)}};
  const auto seed = model.training.get(split_seed_key, job["train"].get<std::int64_t>("seed", 0));
  for (const char* name : held_out_sections) {
    if (!job.contains(name) || !is_cut_out(job[name])) continue;
    split.set(name, Config(job[name]).set("seed", job[name].get("seed", seed)));
  }
  return split;
}

Parts split_samples(const Samples& samples, const Config& split) {
  const io::Runs all = io::all_samples(samples.numbers().size());
  Parts parts{all};
  const auto held_by = [&](std::string_view name) -> io::Runs& {
    return name == "test" ? parts.test : parts.validation;
  };
  for (const char* name : held_out_sections) {
    const Config section = value_or(split, name, {});
    if (!section.contains("where")) continue;
    const Config& conditions = section["where"];
    const io::Runs held = positions_where(samples, conditions);
    if (const io::Runs both = held.shared_with(parts.test); both.size() > 0) {
      conditions.refuse(fmt::format("[validation] and [test] share {} samples, which have {}",
                                    both.size(), extent_of(samples, both, conditions)));
    }
    held_by(name) = held;
    parts.training = parts.training.without(held);
    if (parts.training.size() > 0) continue;
    conditions.refuse(fmt::format("[{}] leaves no sample to train on; the data have {}", name,
                                  extent_of(samples, all, conditions)));
  }
  const auto block = split.get<std::int64_t>("block");
  for (const char* name : held_out_sections) {
    const Config section = value_or(split, name, {});
    if (!section.contains("fraction")) continue;
    const io::Split cut = io::blaming(section["fraction"].origin(), [&] {
      return split_by_fraction(samples, parts.training.sorted(), section, block);
    });
    // Samples that were shuffled in memory would be slow to stream.
    const bool sorts = samples.streaming && block == 0;
    parts.training = sorts ? cut.rest.sorted() : cut.rest;
    held_by(name) = sorts ? cut.held_out.sorted() : cut.held_out;
  }
  return parts;
}

void refuse_learnt_samples(const Config& job, const Samples& samples, const Parts& parts,
                           const Signature& stored,
                           const std::function<Samples(const Config&)>& read) {
  const Config* earlier = stored.training.find(split_key);
  if (earlier == nullptr || parts.validation.size() + parts.test.size() == 0) return;
  std::optional<Samples> before;
  if (split_of(&stored, samples) == nullptr) {
    before = as_selected_before(job["data"], samples, stored, read);
    if (!before || split_of(&stored, *before) == nullptr) return;
  }
  const Samples& own = before ? *before : samples;
  const io::Runs learnt = own.numbers_of(split_samples(own, *earlier).training);
  Names sections;
  if (before) {
    sections.push_back(
        fmt::format("[data] where = {}", to_string(value_or(*earlier, "where", Config::table()))));
  }
  for (const char* name : held_out_sections) {
    if (earlier->contains(name))
      sections.push_back(fmt::format("[{}] {}", name, to_string((*earlier)[name])));
  }
  for (const auto& [name, held] :
       {std::pair("validation", &parts.validation), {"test", &parts.test}}) {
    const std::int64_t count = samples.numbers_of(*held).shared_with(learnt).size();
    // A seed of its own asks for another draw.
    if (count == 0 || job[name].contains("seed")) continue;
    job[name].refuse(
        fmt::format("the model in 'from' has learnt {} of the {} samples of [{}]; hold out what "
                    "its run did: {}",
                    count, held->size(), name, fmt::join(sections, " and ")));
  }
}

}  // namespace glia::job
