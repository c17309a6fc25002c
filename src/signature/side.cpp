#include "signature/side.hpp"

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>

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
  const Transform transform(field);
  require(
      transform.type == Transform::Type::none || (field.kind == Kind::real && !field.has_any_shape),
      "a transform, which needs real values of a known shape");
  require(field.weight >= 0 && std::isfinite(field.weight),
          "a weight that is negative or not finite");
  require(field.unseen.empty() ||
              (std::ranges::is_sorted(field.unseen) && field.unseen[0] >= 0 &&
               field.unseen.back() < std::min<std::int64_t>(field.index_count, INT32_MAX)),
          "unseen indices that are out of order or out of range");
}

}  // namespace

Side::Side(const std::vector<Field>& all, const std::vector<Port>& described, std::string_view what,
           bool is_built_in)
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
    ports.emplace_back(port, fields, std::move(own), is_built_in);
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
    for (const std::size_t position : port.fields)
      own.push_back(
          values[position < values.size() ? position : position_of(fields[position].target)]);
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

}  // namespace glia
