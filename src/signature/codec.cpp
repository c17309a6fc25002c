#include "signature/codec.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

namespace glia {
namespace {

std::vector<Tensor> joined_in(const Batch& batch, const Side& side, std::string_view stem,
                              const std::function<std::string(const Field&)>& key_of) {
  std::vector<Tensor> joined;
  for (const PortCodec& port : side.ports) {
    const std::string whole = numbered(stem, joined.size());
    if (batch.contains(whole)) {
      joined.push_back(shaped_as(batch[whole], port.port.shape, port.field(), whole));
      continue;
    }
    std::vector<Tensor> values;
    for (const std::size_t position : port.fields) {
      const std::string key = key_of(side.fields[position]);
      if (!batch.contains(key)) {
        fail<InputError>("the {} '{}' is missing among {}", side.role, key,
                         quoted_list(batch.names()));
      }
      values.push_back(batch[key]);
    }
    joined.push_back(port.join(values));
  }
  return joined;
}

}  // namespace

Codec::Codec(Signature complete, const Codec* replaced)
    : signature(std::move(complete)),
      inputs(signature.inputs, signature.input_ports, "input", signature.is_built_in),
      outputs(signature.outputs, signature.output_ports, "target", signature.is_built_in),
      constraints(signature) {
  check_outputs();
  std::set<std::string> needed;
  for (const Field& field : signature.outputs) {
    if (!field.increment_of.empty() && !signature.is_built_in) needed.insert(field.increment_of);
  }
  for (const Law& law : constraints.laws) {
    if (law.law.penalty > 0 || !signature.is_built_in)
      needed.insert(law.inputs.begin(), law.inputs.end());
  }
  given_inputs.assign(needed.begin(), needed.end());
  if (replaced == nullptr) return;
  const auto are_alike = [&](const Field& a, const Field& b) {
    return a.error_scale == b.error_scale && a.weight == b.weight &&
           unseen_positions(a) == unseen_positions(b) &&
           (signature.laws.empty() || raw_error_scale(a, false) == raw_error_scale(b, false));
  };
  if (have_same_transforms(signature, replaced->signature) &&
      std::ranges::equal(signature.outputs, replaced->signature.outputs, are_alike)) {
    is_current = replaced->is_current;
  } else {
    replaced->is_current.set(false);
  }
}

void Codec::check_outputs() {
  for (const Field& field : signature.inputs) {
    if (field.lower || field.upper || !field.increment_of.empty())
      fail<InputError>("'{}' is an input, and only targets have bounds and increments", field.name);
  }
  const std::size_t targets = targets_of(signature).size();
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    const Field& field = signature.outputs[i];
    if (Transform(field).has_features())
      fail<InputError>("the target '{}' can have a log or a power, but no '{}'", field.name,
                       field.transform.type());
    if (field.statistic != Statistic::value &&
        (i < targets || outputs.position_of(field.target) >= targets))
      fail<InputError>("the output '{}' must come after all values, and describe one", field.name);
    if (field.increment_of.empty()) continue;
    const Field base = given_field(signature, field.increment_of);
    if (base.shape != field.shape || field.kind != Kind::real ||
        are_other_units(base.units, field.units)) {
      fail<InputError>(
          "the target '{}' {} in '{}' cannot be an increment of the input '{}' {} in '{}'",
          field.name, field.shape, field.units, base.name, base.shape, base.units);
    }
    if (Transform(base).least() >= Transform(field).least()) continue;
    fail<InputError>(
        "the target '{}' has a logarithm, so the input '{}' of which it is an increment needs one "
        "too, with no larger offset",
        field.name, base.name);
  }
}

bool Codec::is_fitted() const {
  return std::ranges::none_of(signature.inputs, is_unfitted) &&
         std::ranges::none_of(signature.outputs, is_unfitted);
}

std::vector<TensorType> Codec::examples(std::int64_t rows, DType weights) const {
  std::vector<TensorType> types;
  for (const PortCodec& port : inputs.ports) types.push_back(port.example(rows, weights));
  return types;
}

std::vector<Tensor> Codec::encode(std::vector<Tensor> joined, DType weights) const {
  is_current.get();
  for (std::size_t i = 0; i < joined.size(); ++i) {
    joined[i] =
        inputs.ports[i].encode_input(joined[i], weights, signature.missing == Missing::mask);
  }
  return joined;
}

std::vector<Tensor> Codec::gather(const std::vector<Tensor>& network_outputs) const {
  std::size_t expected = 0;
  for (const Port& port : signature.output_ports) expected += port.tensors;
  if (network_outputs.size() != expected) {
    fail<InputError>(
        "the model has {} outputs, and its signature has {}; name them all with "
        "`with_signature`, or get them from `call`",
        network_outputs.size(), expected);
  }
  std::vector<Tensor> gathered;
  std::span rest(network_outputs);
  for (const PortCodec& port : outputs.ports) {
    gathered.push_back(port.gather(rest.first(port.port.tensors)));
    rest = rest.subspan(port.port.tensors);
  }
  return gathered;
}

TensorMap Codec::given(const std::vector<Tensor>& joined_inputs) const {
  TensorMap all;
  if (given_inputs.empty() || joined_inputs.empty()) return all;
  const std::vector<Tensor> values = inputs.separate(joined_inputs);
  for (const std::string& name : given_inputs) {
    const Tensor& own = values[inputs.position_of(name)];
    const bool has_history = own.rank() > given_field(signature, name).shape.size() + 1;
    all.set(given_key(name), has_history ? select(own, 1, -1) : own);
  }
  return all;
}

bool Codec::is_shaped(const PortCodec& port) const {
  return !port.has_classes() && std::ranges::any_of(port.fields, [&](std::size_t i) {
    return is_mapped(signature.outputs[i]) || constraints.involve(i);
  });
}

Tensor Codec::restored(const PortCodec& port, const Tensor& joined, const TensorMap& given) const {
  const auto has_map = [&](std::size_t i) { return is_mapped(signature.outputs[i]); };
  if (signature.is_built_in || std::ranges::none_of(port.fields, has_map)) return joined;
  std::vector<Tensor> values = port.separate(joined.to(DType::float64));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Field& field = port.field(i);
    const Transform transform(field);
    if (field.increment_of.empty()) {
      values[i] = transform.invert(values[i]);
      continue;
    }
    const Tensor base = transform.apply(given[given_key(field.increment_of)].to(DType::float64));
    values[i] = where(isnan(base), NAN, transform.invert(where(isnan(base), 0, base) + values[i]));
  }
  return port.join(values);
}

std::vector<Tensor> Codec::unconstrained(const std::vector<Tensor>& gathered,
                                         const TensorMap& given) const {
  std::vector<Tensor> values(outputs.fields.size());
  for (std::size_t i = 0; i < gathered.size(); ++i) {
    const PortCodec& port = outputs.ports[i];
    if (!is_shaped(port)) continue;
    const Tensor joined = restored(port, port.denormalized(gathered[i]), given);
    auto position = port.fields.begin();
    for (Tensor& own : port.separate(port.with_gaps(joined.to(DType::float64))))
      values[*position++] = std::move(own);
  }
  return values;
}

std::vector<Tensor> Codec::decode(const std::vector<Tensor>& gathered,
                                  const TensorMap& given) const {
  std::vector<Tensor> values, joined;
  if (!signature.is_built_in) {
    values = unconstrained(gathered, given);
    for (const auto& [law, fails] : constraints.enforce(values, given)) {
      Tensor& first = values[law->outputs[0]];
      first = ir::requiring(first, logical_not(law->over(fails, first)), law->complaint());
    }
  }
  for (const PortCodec& port : outputs.ports) {
    const Tensor& own = gathered[joined.size()];
    if (signature.is_built_in || !is_shaped(port)) {
      joined.push_back(port.has_classes() ? own : port.with_gaps(port.denormalized(own)));
      continue;
    }
    std::vector<Tensor> fields;
    for (const std::size_t position : port.fields) fields.push_back(values[position]);
    joined.push_back(port.join(fields));
  }
  return joined;
}

std::vector<Tensor> Codec::transformed(std::vector<Tensor> joined_inputs) const {
  for (std::size_t i = 0; i < joined_inputs.size(); ++i)
    joined_inputs[i] = inputs.ports[i].transformed(joined_inputs[i]);
  return joined_inputs;
}

std::vector<Tensor> Codec::learned(std::vector<Tensor> joined_targets,
                                   const TensorMap& given) const {
  for (std::size_t p = 0; p < joined_targets.size() && !signature.is_built_in; ++p) {
    const PortCodec& port = outputs.ports[p];
    joined_targets[p] = port.transformed(joined_targets[p]);
    const auto is_whole = [&](std::size_t i) { return signature.outputs[i].increment_of.empty(); };
    if (std::ranges::all_of(port.fields, is_whole)) continue;
    std::vector<Tensor> values = port.separate(joined_targets[p].to(DType::float64));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Field& field = port.field(i);
      if (field.increment_of.empty()) continue;
      values[i] -= Transform(field).apply(given[given_key(field.increment_of)].to(DType::float64));
    }
    joined_targets[p] = port.join(values);
  }
  return joined_targets;
}

Tensor Codec::decoded_targets(std::size_t port, const Batch& encoded) const {
  const PortCodec& own = outputs.ports[port];
  return restored(own, own.denormalized_targets(encoded[numbered("targets", port)]), encoded);
}

std::vector<Tensor> Codec::inputs_in(const Batch& batch) const {
  return joined_in(batch, inputs, "inputs", &Field::name);
}

std::string Codec::target_key(const Field& field) const {
  const std::string& name = target_name(field);
  return inputs.positions.contains(name) ? "target." + name : name;
}

std::vector<Tensor> Codec::targets_in(const Batch& batch) const {
  return joined_in(batch, outputs, "targets", [&](const Field& own) { return target_key(own); });
}

std::vector<Tensor> Codec::counted_targets_in(const Batch& batch) const {
  std::vector<Tensor> joined = targets_in(batch);
  for (std::size_t i = 0; i < joined.size(); ++i) {
    for (const std::string& key : {numbered("mask", i), std::string("sample_weight")}) {
      if (!batch.contains(key)) continue;
      // They line up with the leading axes, apart from those of size 1.
      Tensor counts = batch[key] != 0;
      const Shape& shape = joined[i].shape();
      if (without_unit_axes(counts.shape()) == without_unit_axes(shape))
        counts = reshape(counts, shape);
      while (counts.rank() < joined[i].rank()) counts = unsqueeze(counts, -1);
      if (!std::ranges::equal(counts.shape(), shape,
                              [](auto a, auto b) { return a == 1 || a == b; })) {
        fail<InputError>("'{}' of shape {} does not line up with targets of shape {}", key,
                         batch[key].shape(), shape);
      }
      const bool is_real = is_floating(joined[i].dtype());
      joined[i] = where(counts, is_real ? joined[i] : joined[i].to(DType::float64), NAN);
    }
  }
  return joined;
}

bool Codec::has_targets(const Batch& batch) const {
  const auto is_there = [&](const Field& field) { return batch.contains(target_key(field)); };
  return batch.contains("targets") || std::ranges::any_of(signature.outputs, is_there);
}

Batch Codec::encode(const std::vector<Tensor>& joined_inputs,
                    const std::vector<Tensor>& joined_targets, DType weights, bool masks) const {
  Batch batch;
  for (Tensor& input : encode(joined_inputs, weights))
    batch.set(numbered("inputs", batch.size()), std::move(input));
  const TensorMap tied = given(joined_inputs);
  for (const auto& [key, values] : tied) batch.set(key, values);
  const std::vector<Tensor> all = learned(joined_targets, tied);
  // An increment is missing where its input is.
  masks |= may_lack_inputs() && !tied.empty();
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto [targets, mask] = outputs.ports[i].encode_target(all[i], weights, masks);
    batch.set(numbered("targets", i), targets);
    if (mask.defined()) batch.set(numbered("mask", i), mask);
  }
  return batch;
}

bool have_same_transforms(const Signature& a, const Signature& b) {
  const auto shaping = [](const Signature& signature, const Field& field) {
    static const Field plain;
    const Field& own = signature.is_built_in ? plain : field;
    return std::tie(own.transform, own.lower, own.upper, own.increment_of);
  };
  const auto are_all_alike = [&](const std::vector<Field>& these, const std::vector<Field>& those) {
    const auto is_idle = [&](const Signature& signature, const std::vector<Field>& fields) {
      const Field plain;
      return std::ranges::all_of(fields, [&](const Field& field) {
        return !transforms(field) && shaping(signature, field) == shaping(signature, plain);
      });
    };
    const auto are_alike = [&](const Field& x, const Field& y) {
      const bool are_scaled = transforms(x) || transforms(y);
      return shaping(a, x) == shaping(b, y) &&
             (!are_scaled || (x.shift == y.shift && x.scale == y.scale && x.per == y.per));
    };
    return (is_idle(a, these) && is_idle(b, those)) || std::ranges::equal(these, those, are_alike);
  };
  const auto exact_laws = [](const Signature& signature) {
    Names equations;
    for (const Signature::Law& law : signature.laws) {
      if (law.penalty == 0 && !signature.is_built_in) equations.push_back(law.equation);
    }
    return equations;
  };
  return (a.missing == Missing::mask) == (b.missing == Missing::mask) &&
         are_all_alike(a.inputs, b.inputs) && are_all_alike(a.outputs, b.outputs) &&
         exact_laws(a) == exact_laws(b);
}

Signature in_own_units(const Signature& signature) {
  Signature outer{.inputs = signature.inputs,
                  .outputs = signature.outputs,
                  .missing = signature.missing == Missing::mask ? Missing::keep : signature.missing,
                  .laws = signature.laws,
                  .rollout = signature.rollout,
                  .is_built_in = true};
  // Fine-tuning then weighs the errors as training did.
  for (Field& field : outer.outputs) {
    if (transforms(field)) field.error_scale = raw_error_scale(field, signature.is_built_in);
  }
  for (std::vector<Field>* fields : {&outer.inputs, &outer.outputs}) {
    for (Field& field : *fields) {
      field.normalize = Normalization::none;
      field.shift = field.scale = {};
    }
  }
  return outer;
}

}  // namespace glia
