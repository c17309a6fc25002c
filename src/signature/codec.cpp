#include "signature/codec.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace glia {
namespace {

void require_sound(const Field& field) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds)
      fail<InputError>("the field '{}' of shape {} has {}", field.name, field.shape, what);
  };
  std::int64_t elements = 1;
  for (const std::int64_t size : fixed_part(field.shape)) {
    require(size > 0 && !__builtin_mul_overflow(elements, size, &elements), "an impossible size");
  }
  require(field.axes.empty() || field.axes.size() == field.shape.size(), "another number of axes");
  require(!field.rows.empty() || field.shape.empty(), "no name for its first axis");
  for (const std::int64_t axis : field.per.value_or(Axes())) {
    require(axis >= 0 && axis < field.shape.size() && field.shape[axis] > 0,
            fmt::format("no fixed axis {} to keep statistics along", axis));
  }
  for (const auto* values :
       {&field.shift, &field.scale, &field.min, &field.max, &field.error_scale}) {
    require(values->empty() || values->size() == statistics_shape(field).numel(),
            "statistics of another size than 'per' gives");
  }
  require(field.shift.size() == field.scale.size() && field.min.size() == field.max.size(),
          "only half of its statistics");
  require(field.unseen.empty() ||
              (std::ranges::is_sorted(field.unseen) && field.unseen[0] >= 0 &&
               field.unseen.back() < std::min<std::int64_t>(field.index_count, INT32_MAX)),
          "unseen indices that are out of order or out of range");
}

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

Side::Side(const std::vector<Field>& all, const std::vector<Port>& described, std::string_view what)
    : fields(all), role(what) {
  if (fields.empty()) fail<InputError>("the signature has no {}", role);
  for (const Field& field : fields) {
    require_sound(field);
    if (field.name.empty() || !positions.emplace(field.name, positions.size()).second) {
      fail<InputError>("each {} needs a name of its own, unlike '{}'", role, field.name);
    }
  }
  std::vector<int> uses(fields.size());
  for (const Port& port : described) {
    std::vector<std::size_t> own;
    for (const std::string& name : port.fields) ++uses[own.emplace_back(position_of(name))];
    ports.emplace_back(port, fields, std::move(own));
  }
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] != 1) fail<InputError>("the {} '{}' is in {} ports", role, fields[i].name, uses[i]);
  }
  // Otherwise one array of all fields could be meant in either order.
  if (ports.size() == 1 && !std::ranges::is_sorted(ports[0].fields)) {
    fail<InputError>("the model's only {} joins {}; list the fields in that order too, not as {}",
                     role, quoted_list(described[0].fields), quoted_list(names_of(fields)));
  }
}

std::size_t Side::position_of(std::string_view name) const {
  const auto found = positions.find(name);
  if (found != positions.end()) return found->second;
  fail<InputError>("the model has no {} '{}'; {}", role, name, suggest(name, names_of(fields)));
}

std::vector<Tensor> Side::shaped(std::vector<Tensor> tensors) const {
  const bool has_fields = tensors.size() == fields.size();
  if (!has_fields && tensors.size() != ports.size()) {
    fail<InputError>("the model takes {}, apart or in {} tensors, not in {}",
                     quoted_list(names_of(fields)), ports.size(), tensors.size());
  }
  const auto field_at = [&](std::size_t i) -> const Field& {
    return has_fields ? fields[i] : ports[i].field();
  };
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Field& field = field_at(i);
    Tensor& x = tensors[i];
    x = has_fields ? shaped_as(x, field.shape, field, field.name)
                   : shaped_as(x, ports[i].port.shape, field, ports[i].port.name);
    std::size_t first = 0;
    while (field_at(first).rows != field.rows) ++first;
    const Tensor& other = tensors[first];
    if (field.rows.empty() || x.rank() == 0 || other.rank() == 0 || x.size(0) == other.size(0))
      continue;
    fail<InputError>("the {} '{}' has {} samples, but must have {} samples, as '{}' has", role,
                     field.name, x.size(0), other.size(0), field_at(first).name);
  }
  return tensors;
}

std::vector<Tensor> Side::join(const std::vector<Tensor>& values) const {
  std::vector<Tensor> joined;
  for (const PortCodec& port : ports) {
    std::vector<Tensor> own;
    for (const std::size_t position : port.fields) own.push_back(values[position]);
    joined.push_back(port.join(own));
  }
  return joined;
}

std::vector<Tensor> Side::separate(const std::vector<Tensor>& joined) const {
  std::vector<Tensor> values(fields.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    auto position = ports[i].fields.begin();
    for (Tensor& value : ports[i].separate(joined[i])) values[*position++] = std::move(value);
  }
  return values;
}

bool Side::is_one_line() const { return ports.size() == 1 && ports[0].is_in_line(); }

Codec::Codec(Signature complete, const Codec* replaced)
    : signature(std::move(complete)),
      inputs(signature.inputs, signature.input_ports, "input"),
      outputs(signature.outputs, signature.output_ports, "target") {
  if (replaced == nullptr) return;
  const auto are_alike = [](const Field& a, const Field& b) {
    return a.error_scale == b.error_scale && unseen_positions(a) == unseen_positions(b);
  };
  if (have_same_transforms(signature, replaced->signature) &&
      std::ranges::equal(signature.outputs, replaced->signature.outputs, are_alike)) {
    is_current = replaced->is_current;
  } else {
    replaced->is_current.set(false);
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

std::vector<Tensor> Codec::inputs_in(const Batch& batch) const {
  return joined_in(batch, inputs, "inputs", &Field::name);
}

std::string Codec::target_key(const Field& field) const {
  return inputs.positions.contains(field.name) ? "target." + field.name : field.name;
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
  for (std::size_t i = 0; i < joined_targets.size(); ++i) {
    const auto [targets, mask] = outputs.ports[i].encode_target(joined_targets[i], weights, masks);
    batch.set(numbered("targets", i), targets);
    if (mask.defined()) batch.set(numbered("mask", i), mask);
  }
  return batch;
}

bool have_same_transforms(const Signature& a, const Signature& b) {
  const auto are_alike = [&](const Field& x, const Field& y) {
    return transforms(x) || transforms(y)
               ? x.shift == y.shift && x.scale == y.scale && x.per == y.per
               : true;
  };
  const auto are_all_alike = [&](const std::vector<Field>& x, const std::vector<Field>& y) {
    return (std::ranges::none_of(x, transforms) && std::ranges::none_of(y, transforms)) ||
           std::ranges::equal(x, y, are_alike);
  };
  return (a.missing == Missing::mask) == (b.missing == Missing::mask) &&
         are_all_alike(a.inputs, b.inputs) && are_all_alike(a.outputs, b.outputs);
}

}  // namespace glia
