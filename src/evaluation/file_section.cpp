#include "evaluation/file_section.hpp"

#include "core/fail.hpp"
#include "io/table_columns.hpp"

#include <algorithm>

namespace glia::evaluation {
namespace {

/// Knows which of the files has what.
class FieldPlacer {
 public:
  FieldPlacer(const Signature& model, const Names& files, const EvaluationOptions& options)
      : choices_(options.arrays) {
    TableOptions table = io::options_for(model.inputs, options.table);
    table.allow_missing = true;
    for (const std::string& file : files)
      firsts_.emplace_back(file, Names{io::matching_files(file)[0]}, table);
    Names names = names_of(model.inputs);
    std::ranges::move(names_of(targets_of(model)), std::back_inserter(names));
    for (const auto& choice : choices_) {
      if (std::ranges::count(names, choice.first) > 0) continue;
      fail<InputError>("the model has no input or target '{}'; {}", choice.first,
                       suggest(choice.first, names));
    }
    const auto is_unnamed = [](const io::FileSet& set) { return set.first().is_unnamed(); };
    goes_by_order_ = files.size() == names.size() && std::ranges::all_of(firsts_, is_unnamed) &&
                     std::ranges::all_of(names, [&](auto& name) { return holders(name).empty(); });
    for (const Config& entry : holders(model.outputs[0].name))
      main.push_back(entry.get<std::string>("file"));
    if (main.empty()) main = {files[goes_by_order_ ? model.inputs.size() : 0]};
    label = fmt::format("{}", fmt::join(main, ", "));
    require_none_left_out(model);
  }

  /// `position` counts the inputs and then the targets.
  Config entry_for(const std::string& field, std::size_t position) const {
    if (goes_by_order_) return {{"file", firsts_[position].pattern()}, {"name", field}};
    std::vector<Config> found = holders(field);
    // Reading it from there will say what is wrong.
    if (found.empty()) return {{"file", label}, {"variable", array_for(field)}, {"name", field}};
    if (const auto own = std::ranges::find_if(found, [&](auto& each) { return is_main(each); });
        own != found.end())
      return own->set("file", label).set("name", field);
    if (found.size() == 1) return found[0].set("name", field);
    fail<InputError>(
        "{} and {} both have '{}', but not the targets; give them as one quoted "
        "pattern, or choose with --input NAME=FILE:ARRAY",
        found[0].get<std::string>("file"), found[1].get<std::string>("file"), field);
  }

  /// Those with the first target, whose samples follow one another, and one name for them.
  Names main;
  std::string label;

 private:
  std::string array_for(const std::string& field) const {
    const auto choice = std::ranges::find(choices_, field, [](auto& each) { return each.first; });
    return choice != choices_.end() ? choice->second : field;
  }

  bool is_main(const Config& entry) const {
    return std::ranges::count(main, entry.get<std::string>("file")) > 0;
  }

  /// An entry for each of the files that have the field.
  std::vector<Config> holders(const std::string& field) const {
    std::vector<Config> entries;
    for (const io::FileSet& set : firsts_) {
      std::string name = array_for(field);
      if (name.starts_with(set.pattern() + ':')) name.erase(0, set.pattern().size() + 1);
      const bool is_whole =
          name == set.pattern() ||
          (set.first().is_unnamed() && job::without_part(name) == job::without_part(set.find("")));
      try {
        entries.push_back(is_whole ? Config{{"file", set.pattern()}}
                                   : Config{{"file", set.pattern()}, {"variable", set.find(name)}});
      } catch (const InputError&) {
        // Another may have it.
      }
    }
    return entries;
  }

  /// A file with the same inputs as the main ones has further samples, which would go unscored.
  void require_none_left_out(const Signature& model) const {
    for (const io::FileSet& set : firsts_) {
      if (std::ranges::count(main, set.pattern()) > 0) continue;
      bool has_any = false, has_all = true;
      for (const Field& input : model.inputs) {
        const std::vector<Config> found = holders(input.name);
        if (std::ranges::none_of(found, [&](auto& each) { return is_main(each); })) continue;
        const auto is_own = [&](const Config& each) {
          return each["file"] == Config(set.pattern());
        };
        const bool has_it = std::ranges::any_of(found, is_own);
        has_all &= has_it;
        has_any |= has_it && std::ranges::count(set.data_names(), array_for(input.name)) > 0;
      }
      if (!has_any || !has_all) continue;
      fail<InputError>("{} has the inputs, but not the target '{}'", set.pattern(),
                       array_for(model.outputs[0].name));
    }
  }

  const nn::Named<std::string>& choices_;
  /// The first file of each pattern.
  std::vector<io::FileSet> firsts_;
  bool goes_by_order_ = false;
};

}  // namespace

Config section_for(const Signature& model, const Names& files, const EvaluationOptions& options,
                   job::SourceOptions& reading) {
  const FieldPlacer placer(model, files, options);
  for (const std::string& file : files) {
    if (std::ranges::count(placer.main, file) == 0) {
      reading.other_files.push_back(file);
    } else {
      std::ranges::move(io::matching_files(file), std::back_inserter(reading.paths));
    }
  }
  Config inputs, targets;
  std::size_t position = 0;
  for (const Field& field : model.inputs)
    inputs.push_back(placer.entry_for(field.name, position++));
  for (const Field& field : targets_of(model))
    targets.push_back(placer.entry_for(field.name, position++));
  Config section{{"file", placer.label}, {"inputs", inputs}, {"targets", targets}};
  const TableOptions& table = options.table;
  if (table.separator != 0) section.set("separator", std::string(1, table.separator));
  if (table.decimal != 0) section.set("decimal", std::string(1, table.decimal));
  if (table.header) section.set("header", *table.header);
  section.set("skip_lines", Config::list({table.skip_lines.begin(), table.skip_lines.end()}));
  return section;
}

}  // namespace glia::evaluation
