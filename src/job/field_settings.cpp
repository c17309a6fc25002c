#include "job/field_settings.hpp"

#include <glia/nn/losses.hpp>

#include "io/blame.hpp"
#include "job/job_file.hpp"
#include "nn/output_bounds.hpp"
#include "nn/signed.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

namespace glia::job {
namespace {

/// Calls `apply` with each field and its part of a choice for all fields or by name, if it has one.
template <class Apply>
void for_each_choice(const Config& choice, Signature& signature, const Apply& apply) {
  const bool is_by_name = choice.kind() == Config::Kind::table;
  Names names = names_of(signature.inputs);
  for (const Field& field : targets_of(signature)) names.push_back(field.name);
  if (is_by_name) choice.check_keys(names);
  for (std::vector<Field>* side : {&signature.inputs, &signature.outputs}) {
    for (Field& field : *side) {
      const std::string& name = target_name(field);
      if (const Config* own = is_by_name ? choice.find(name) : &choice) apply(field, *own);
    }
  }
}

/// An axis of one sample, from its name or from its number among those of an array of samples.
std::optional<std::int64_t> find_axis(const Field& field, const Config& axis) {
  const std::int64_t rank = std::ssize(field.shape);
  if (axis.kind() == Config::Kind::text) {
    const auto found =
        std::ranges::find(field.axes, axis.as<std::string>(), &Signature::Axis::name);
    return found == field.axes.end() ? std::nullopt : std::optional(found - field.axes.begin());
  }
  const auto number = axis.as<std::int64_t>();
  const std::int64_t position = number < 0 ? number + rank : number - 1;
  return position >= 0 && position < rank ? std::optional(position) : std::nullopt;
}

[[noreturn]] void refuse_axis(const Config& axis, const std::string& owner) {
  axis.refuse(fmt::format(
      "{} has no axis {} within a sample; give a dimension's name, or a number from 1, as the "
      "samples lie along axis 0",
      owner, to_string(axis)));
}

Axes axes_of(const Field& field, const Config& list) {
  std::set<std::int64_t> positions;
  for (const Config& axis : one_or_many(list)) {
    const std::optional<std::int64_t> position = find_axis(field, axis);
    if (!position) refuse_axis(axis, fmt::format("'{}' of shape {}", field.name, field.shape));
    positions.insert(*position);
  }
  return std::vector(positions.begin(), positions.end());
}

void make_dynamic(Field& field, std::int64_t axis) {
  if (field.shape[axis] == Signature::dynamic) return;
  field.axes.resize(field.shape.size());
  field.axes[axis].typical_size = std::exchange(field.shape[axis], Signature::dynamic);
}

/// A table is one loss with its options, unless its keys are all targets or it has no type.
bool is_by_target(const Config& loss, const Names& targets) {
  const auto is_target = [&](const std::string& key) {
    return std::ranges::count(targets, key) > 0;
  };
  return loss.kind() == Config::Kind::table &&
         (!loss.contains("type") || std::ranges::all_of(loss.keys(), is_target));
}

/// A trained model's outputs mean what they did.
void require_same_meaning(const Port& port, const Config& loss) {
  const Meaning meaning = nn::meaning_of(loss);
  if ((meaning == Meaning::logits && port.meaning == Meaning::probabilities) ||
      (meaning == Meaning::binary_logits && port.meaning == Meaning::binary_probabilities)) {
    nn::fail_on_probabilities(loss.type());
  }
  const std::int64_t class_axis = nn::class_axis_of(loss, port.network_shape);
  if (meaning == port.meaning && (meaning != Meaning::logits || class_axis == port.class_axis))
    return;
  fail<InputError>("the model's '{}' was trained with another kind of loss than {}", port.name,
                   to_string(loss));
}

/// Calls `apply` with each output that a table by target names, and with its entry.
template <class Apply>
void for_each_target(const Config* table, Signature& signature, const Apply& apply) {
  if (table == nullptr) return;
  check_keys(*table, names_of(targets_of(signature)));
  for (Field& field : signature.outputs) {
    if (field.statistic == Statistic::spread) continue;
    const Config* own = table->find(target_name(field));
    if (own != nullptr) apply(field, *own);
  }
}

std::vector<Signature::Law> read_laws(const Config& section) {
  check_keys(section, section.keys());
  std::vector<Signature::Law> laws;
  for (const std::string& name : section.keys()) {
    const Config& entry = section[name];
    const Config table = entry.kind() == Config::Kind::table ? entry : Config{{"equation", entry}};
    check_keys(table, {"equation", "penalty"});
    laws.push_back({name, table.get<std::string>("equation"), table.get("penalty", 0.0)});
    if (table.contains("penalty") && !(laws.back().penalty > 0))
      table["penalty"].refuse("'penalty' must be above 0; without one, the law holds exactly");
  }
  return laws;
}

}  // namespace

void choose_field_settings(const Config& job, Signature& signature) {
  const Config data = value_or(job, "data", Config::table());
  const auto change = [&](auto& member, const auto& value, const Field& field,
                          const Config& place) {
    if (member != value && !signature.input_ports.empty() && !signature.input_ports[0].name.empty())
      place.refuse(
          fmt::format("the model has learnt '{}' without this, so leave it out", field.name));
    member = value;
  };
  if (const Config* choice = data.find("transform")) {
    check_keys(*choice, choice->keys());
    for_each_choice(*choice, signature, [&](Field& field, const Config& own) {
      // The codes may have come from the data.
      if (field.transform == Config() || own != Config(field.transform.type()))
        change(field.transform, own, field, own);
    });
  }
  for_each_target(data.find("increments"), signature, [&](Field& field, const Config& own) {
    io::blaming(own.origin(), [&] { given_field(signature, own.as<std::string>()); });
    change(field.increment_of, own.as<std::string>(), field, own);
  });
  const auto check = [&](const Config& place) {
    if (signature.is_built_in)
      place.refuse("an exported model or an ensemble keeps its bounds and laws");
    io::blaming(place.origin(), [&] { const Constraints checked(signature); });
  };
  for_each_target(data.find("bounds"), signature, [&](Field& field, const Config& own) {
    check_keys(own, {"lower", "upper"});
    field.lower = own.contains("lower") ? std::optional(own.get<double>("lower")) : std::nullopt;
    field.upper = own.contains("upper") ? std::optional(own.get<double>("upper")) : std::nullopt;
    check(own);
  });
  if (const Config* section = job.find("laws")) {
    signature.laws.clear();
    for (const Signature::Law& law : read_laws(*section)) {
      signature.laws.push_back(law);
      check((*section)[law.name]);
    }
  }
  const Config train = value_or(job, "train", Config::table());
  for_each_target(train.find("weights"), signature, [&](Field& field, const Config& own) {
    field.weight = own.as<double>();
    if (!(field.weight > 0 && std::isfinite(field.weight)))
      own.refuse(
          fmt::format("the weight of '{}' must be above 0, not {}", field.name, field.weight));
  });
}

Config field_settings_of(const Signature& signature) {
  Config all;
  for (const std::vector<Field>* side : {&signature.inputs, &signature.outputs}) {
    for (const Field& field : *side) {
      const auto note = [&](const char* what, bool is_set, const Config& value) {
        if (is_set) all.set(fmt::format("{} of {}", what, field.name), value);
      };
      note("transform", field.transform != Config(), field.transform);
      note("lower bound", field.lower.has_value(), field.lower.value_or(0));
      note("upper bound", field.upper.has_value(), field.upper.value_or(0));
      note("increments", !field.increment_of.empty(), field.increment_of);
      note("weight", field.weight != 1, field.weight);
    }
  }
  for (const Signature::Law& law : signature.laws)
    all.set("law " + law.name, {{"equation", law.equation}, {"penalty", law.penalty}});
  return all;
}

void choose_losses(const Config* loss, Signature& signature) {
  const Names names = names_of(targets_of(signature));
  const bool is_by_name = loss != nullptr && is_by_target(*loss, names);
  if (is_by_name) loss->check_keys(names);
  std::unordered_map<std::string_view, const Port*> ports;
  for (const Port& port : signature.output_ports) {
    for (const std::string& name : port.fields) ports[name] = &port;
  }
  std::unordered_map<const Port*, Config> port_losses;
  for (Field& field : signature.outputs) {
    if (field.statistic != Statistic::value) continue;
    const Port* port = ports[field.name];
    const Config before = field.loss;
    const Config* given = is_by_name ? loss->find(field.name) : loss;
    if (given != nullptr) field.loss = *given;
    if (field.loss == Config()) field.loss = port != nullptr ? nn::usual_loss(*port) : "mse";
    field.loss = nn::make_loss(field.loss).config();
    if (port == nullptr) continue;
    io::blaming(given != nullptr ? given->origin() : "", [&] {
      require_same_meaning(*port, field.loss);
      const auto statistics_under = [&](const Config& own) {
        return names_of(nn::statistics_of({.name = field.name, .loss = own}));
      };
      if (statistics_under(before) != statistics_under(field.loss))
        fail("the model was not made for the spread or the quantiles of '{}' under this loss",
             field.name);
      const Config& first = port_losses.try_emplace(port, field.loss).first->second;
      if (port->meaning == Meaning::values || first == field.loss) return;
      fail("{} are one output of the model with classes, and so need one loss",
           quoted_list(port->fields));
    });
  }
}

Config loss_setting(std::vector<Field> targets) {
  std::erase_if(targets, [](const Field& field) { return field.statistic != Statistic::value; });
  if (std::ranges::count(targets, targets[0].loss, &Field::loss) == targets.size())
    return targets[0].loss;
  Config by_target;
  for (const Field& field : targets) by_target.set(field.name, field.loss);
  return by_target;
}

void choose_normalization(const Config* choice, Normalization usual, Signature& signature) {
  const auto set_method = [](Field& field, Normalization method) {
    field.normalize =
        field.kind == Kind::real && !Transform(field).has_features() ? method : Normalization::none;
  };
  for (Field& field : signature.inputs) set_method(field, usual);
  for (Field& field : signature.outputs) set_method(field, usual);
  if (choice == nullptr) return;
  for_each_choice(*choice, signature, [&](Field& field, const Config& own) {
    const bool is_table = own.kind() == Config::Kind::table;
    if (is_table) own.check_keys({"method", "per"});
    const Config method = is_table ? value_or(own, "method", "standard") : own;
    set_method(field, static_cast<Normalization>(method.choice(normalization_names())));
    if (!own.contains("per")) return;
    field.per = axes_of(field, own["per"]);
    if (is_fixed(statistics_shape(field))) return;
    own["per"].refuse(fmt::format("'{}' cannot have statistics along a dynamic axis", field.name));
  });
}

void choose_dynamic_axes(const Config& choice, Signature& signature) {
  if (choice.kind() == Config::Kind::table) {
    return for_each_choice(choice, signature, [](Field& field, const Config& own) {
      for (const std::int64_t axis : axes_of(field, own)) make_dynamic(field, axis);
    });
  }
  for (const Config& axis : one_or_many(choice)) {
    bool is_found = false;
    for_each_choice(Config(), signature, [&](Field& field, const Config& /*own*/) {
      const std::optional<std::int64_t> position = find_axis(field, axis);
      if (position) make_dynamic(field, *position);
      is_found |= position.has_value();
    });
    if (!is_found) refuse_axis(axis, "the data");
  }
}

bool open_declared_axes(const Signature& declared, const Signature& arranged,
                        Signature& signature) {
  bool is_found = false;
  const auto open = [&](const std::vector<Field>& open_fields, const std::vector<Port>& ports,
                        std::vector<Field>& fields) {
    for (std::size_t i = 0; i < std::min(open_fields.size(), ports.size()); ++i) {
      if (ports[i].fields.size() != 1 || open_fields[i].has_any_shape) continue;
      Field& field = *std::ranges::find(fields, ports[i].fields[0], &Field::name);
      const Shape& shape = open_fields[i].shape;
      for (std::size_t axis = 0; shape.size() == field.shape.size() && axis < shape.size();
           ++axis) {
        if (shape[axis] != Signature::dynamic) continue;
        make_dynamic(field, axis);
        is_found = true;
      }
    }
  };
  open(declared.inputs, arranged.input_ports, signature.inputs);
  open(declared.outputs, arranged.output_ports, signature.outputs);
  return is_found;
}

Names dynamic_dimensions(const Config* choice, const Signature* signature) {
  Names names;
  if (choice != nullptr) {
    const bool is_by_name = choice->kind() == Config::Kind::table;
    for (const Config& axes : is_by_name ? choice->items() : std::vector{*choice}) {
      for (const Config& axis : one_or_many(axes)) {
        if (axis.kind() == Config::Kind::text) names.push_back(axis.as<std::string>());
      }
    }
  }
  if (signature == nullptr) return names;
  for (const std::vector<Field>* side : {&signature->inputs, &signature->outputs}) {
    for (const Field& field : *side) {
      for (std::size_t axis = 0; axis < field.axes.size(); ++axis) {
        if (field.shape[axis] == Signature::dynamic) names.push_back(field.axes[axis].name);
      }
    }
  }
  return names;
}

}  // namespace glia::job
