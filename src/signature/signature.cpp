// A signature as a config, which is how files hold it.
#include "signature/fields.hpp"

#include "core/fail.hpp"

namespace glia {
namespace {

/// Calls `visit` with the key and the place of each member that a config holds.
template <class Visit>
void for_each_member(Signature::Axis& axis, const Visit& visit) {
  visit("name", axis.name);
  visit("coordinates", axis.coordinates);
  visit("units", axis.units);
  visit("typical_size", axis.typical_size);
  visit("labels", axis.labels);
  visit("calendar", axis.calendar);
}

template <class Visit>
void for_each_member(Field& field, const Visit& visit) {
  visit("name", field.name);
  visit("shape", field.shape);
  visit("normalize", field.normalize);
  visit("kind", field.kind);
  visit("dtype", field.dtype);
  visit("units", field.units);
  visit("axes", field.axes);
  visit("classes", field.classes);
  visit("index_count", field.index_count);
  visit("loss", field.loss);
  visit("weight", field.weight);
  visit("transform", field.transform);
  visit("lower", field.lower);
  visit("upper", field.upper);
  visit("increment_of", field.increment_of);
  visit("calendar", field.calendar);
  visit("statistic", field.statistic);
  visit("target", field.target);
  visit("rows", field.rows);
  visit("sample_dims", field.sample_dims);
  visit("is_named", field.is_named);
  visit("has_any_shape", field.has_any_shape);
  visit("per", field.per);
  visit("shift", field.shift);
  visit("scale", field.scale);
  visit("min", field.min);
  visit("max", field.max);
  visit("error_scale", field.error_scale);
  visit("unseen", field.unseen);
}

template <class Visit>
void for_each_member(Port& port, const Visit& visit) {
  visit("name", port.name);
  visit("fields", port.fields);
  visit("shape", port.shape);
  visit("axis", port.axis);
  visit("network_shape", port.network_shape);
  visit("dtype", port.dtype);
  visit("meaning", port.meaning);
  visit("class_axis", port.class_axis);
  visit("tensors", port.tensors);
  visit("grid", port.grid);
}

template <class Visit>
void for_each_member(Signature::Law& law, const Visit& visit) {
  visit("name", law.name);
  visit("equation", law.equation);
  visit("penalty", law.penalty);
}

template <class Visit>
void for_each_member(Signature::Rollout& rollout, const Visit& visit) {
  visit("time", rollout.time);
  visit("step", rollout.step);
  visit("units", rollout.units);
  visit("history", rollout.history);
}

template <class Visit>
void for_each_member(Signature& signature, const Visit& visit) {
  visit("inputs", signature.inputs);
  visit("outputs", signature.outputs);
  visit("input_ports", signature.input_ports);
  visit("output_ports", signature.output_ports);
  visit("missing", signature.missing);
  visit("training", signature.training);
  visit("laws", signature.laws);
  visit("rollout", signature.rollout);
  visit("is_built_in", signature.is_built_in);
}

Names choices(Normalization /*type*/) { return normalization_names(); }
Names choices(Missing /*type*/) { return missing_names(); }
Names choices(Kind /*type*/) { return {"real", "index", "label"}; }
Names choices(Statistic /*type*/) { return {"value", "spread", "quantile"}; }
Names choices(Meaning /*type*/) {
  return {"values", "logits", "probabilities", "binary_logits", "binary_probabilities"};
}

/// Null for what is empty or unset. A table leaves those out, and members that have their default
/// value, so the defaults in `Signature` are part of the file format.
template <class T>
Config written(T& value) {
  if constexpr (std::is_same_v<T, DType>) {
    return std::string(to_string(value));
  } else if constexpr (std::is_enum_v<T>) {
    return choices(value)[static_cast<std::size_t>(value)];
  } else if constexpr (requires { value.has_value(); }) {
    return value ? written(*value) : Config();
  } else if constexpr (std::is_convertible_v<T, Config>) {
    return value;
  } else if constexpr (requires { value.begin(); }) {
    Config list;
    for (auto& item : value) list.push_back(written(item));
    return list;
  } else {
    const auto members_unlike = [](const Config& left_out, T& whole) {
      Config table = Config::table();
      for_each_member(whole, [&](const char* key, auto& member) {
        Config entry = written(member);
        const Config* usual = left_out.find(key);
        if (entry != Config() && (usual == nullptr || entry != *usual))
          table.set(key, std::move(entry));
      });
      return table;
    };
    static const Config defaults = [&] {
      T blank{};
      return members_unlike({}, blank);
    }();
    return members_unlike(defaults, value);
  }
}

template <class T>
void read_into(T& value, const Config& config) {
  if constexpr (std::is_same_v<T, DType>) {
    value = parse_dtype(config.as<std::string>());
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(config.choice(choices(value)));
  } else if constexpr (requires { value.has_value(); }) {
    read_into(value.emplace(typename T::value_type{}), config);
  } else if constexpr (std::is_same_v<T, Config>) {
    value = config;
  } else if constexpr (std::is_convertible_v<T, Config>) {
    value = config.as<std::conditional_t<std::is_base_of_v<Shape, T>, Axes, T>>();
  } else if constexpr (requires { value.begin(); }) {
    for (const Config& item : config.items()) read_into(value.emplace_back(), item);
  } else {
    Names keys;
    for_each_member(value, [&](const char* key, auto& member) {
      if (const Config* entry = config.find(keys.emplace_back(key))) read_into(member, *entry);
    });
    // To skip what a later release wrote might be to skip a transform.
    config.check_keys(keys);
  }
}

}  // namespace

Signature Signature::of(const TensorMap& inputs, const TensorMap& outputs,
                        Normalization normalize) {
  const auto fields_of = [&](const TensorMap& arrays) {
    std::vector<Field> fields;
    for (const auto& [name, samples] : arrays) {
      const bool has_rows = samples.rank() > 0;
      const bool is_index = samples.dtype() == DType::int32 || samples.dtype() == DType::int64;
      fields.push_back({.name = name,
                        .shape = has_rows ? sample_shape(samples) : Shape(),
                        .normalize = normalize,
                        .kind = is_index ? Kind::index : Kind::real,
                        .dtype = samples.dtype(),
                        .rows = has_rows ? "batch" : ""});
    }
    return fields;
  };
  return {fields_of(inputs), fields_of(outputs)};
}

Signature Signature::from_config(const Config& config) {
  Signature signature;
  read_into(signature, config);
  return signature;
}

Config Signature::to_config() const {
  Signature copy = *this;
  return written(copy);
}

}  // namespace glia
