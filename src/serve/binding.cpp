#include "serve/binding.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"
#include "serve/strided.hpp"

#include <algorithm>
#include <cmath>

namespace glia::serve {
namespace {

using Form = Bound::Form;

std::string label_of(std::string_view role, std::string_view name) {
  return name.empty() ? fmt::format("the {}", role) : fmt::format("the {} '{}'", role, name);
}

std::string sample_text(const Shape& sample) {
  return sample.size() < 2 && is_fixed(sample) ? fmt::format("{} values", sample.numel())
                                               : fmt::format("the row-major shape {}", sample);
}

[[noreturn]] void fail_shape(const std::string& label, const Shape& found,
                             const std::string& wanted) {
  if (found.empty()) fail<InputError>("{} is one number, but must have {}", label, wanted);
  fail<InputError>("{} has {} samples of {}, but must have {}", label, found[0],
                   sample_text(sample_shape(found)), wanted);
}

/// Whether `coarse` has the strides of `fine`, or only some of them.
bool merges_axes_of(const Shape& coarse, const Shape& fine) {
  std::size_t axis = fine.size();
  std::int64_t wanted = 1, reached = 1;
  for (std::size_t i = coarse.size(); i-- > 0 && wanted == reached;) {
    for (wanted *= coarse[i]; reached < wanted && axis > 0;) reached *= fine[--axis];
  }
  return wanted == reached;
}

/// Whether two shapes put the same elements in the same order, as [6, 4] and [2, 3, 4] do.
bool are_one_layout(const Shape& a, const Shape& b) {
  const std::int64_t count = a.numel();
  return count == b.numel() && (count == 0 || merges_axes_of(a, b) || merges_axes_of(b, a));
}

/// The usual case, which is quick to tell.
bool has_flat_samples(const Shape& given, const Shape& sample) {
  return given.size() == 2 && given[1] == sample.numel() && is_fixed(sample);
}

/// For an array that would fit as Fortran's `t(column, level)`.
std::string_view hint_at_order(const Shape& given, const Shape& sample) {
  if (given.size() < 2 || !is_fixed(sample)) return "";
  return are_one_layout(given.range(0, given.size() - 1), sample)
             ? ". If its samples lie along the other end, say so with `sample_axis` in Fortran, "
               "or else with strides"
             : "";
}

/// A shape of an array that `PortCodec::join` takes for the field.
Shape shape_for(const Field& field, std::string_view name, const Shape& given,
                std::string_view role) {
  const Shape& sample = field.shape;
  if (field.has_any_shape) return given;
  if (field.rows.empty() && given.numel() == 1) return {};
  if (!field.rows.empty() && !given.empty()) {
    if (has_flat_samples(given, sample)) return given;
    const Shape found = sample_shape(given);
    if (is_fixed(sample) && are_one_layout(found, sample)) return with_batch_axis(sample, given[0]);
    if (const auto sizes = conform(found, sample)) return with_batch_axis(*sizes, given[0]);
  }
  const bool lacks_shape = given.size() < 3 && std::ranges::count(sample, Signature::dynamic) > 1;
  fail_shape(label_of(role, name), given,
             field.rows.empty() ? "one value"
                                : fmt::format("samples of {}{}", sample_text(sample),
                                              lacks_shape ? ", so it needs the shape of one"
                                                          : hint_at_order(given, sample)));
}

/// A line may have further axes if they are the fields' own, as [2, 60] for two profiles.
void require_line(const Side& side, const Shape& given) {
  if (side.ports.size() == 1 && has_flat_samples(given, side.ports[0].port.shape)) return;
  if (!makes_line(side)) {
    fail<InputError>("each {} needs its name: {}", side.role, quoted_list(names_of(side.fields)));
  }
  std::int64_t width = 0;
  for (const Field& field : side.fields) width += field.shape.numel();
  if (!given.empty() && sample_shape(given).numel() == width) {
    const Shape sample = without_unit_axes(sample_shape(given));
    const auto ends_alike = [&](const Field& field) {
      return field.shape.numel() == 1 || merges_axes_of(sample_shape(sample), field.shape);
    };
    if (sample.size() < 2 || std::ranges::all_of(side.fields, ends_alike)) return;
  }
  fail_shape(label_of(side.role, ""), given,
             fmt::format("samples of {} values: {}, one after another{}", width,
                         quoted_list(names_of(side.fields)), hint_at_order(given, {width})));
}

void require_same_rows(const Side& side, const Tensors& tensors) {
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    const Field& field = side.fields[i];
    std::size_t first = 0;
    while (side.fields[first].rows != field.rows) ++first;
    const Shape &own = tensors[i].shape(), &other = tensors[first].shape();
    if (field.rows.empty() || own.empty() || other.empty() || own[0] == other[0]) continue;
    fail_shape(label_of(side.role, field.name), own,
               fmt::format("{} samples, as '{}' has", other[0], side.fields[first].name));
  }
}

bool has_possible_strides(const Array& array) {
  if (array.strides.size() != array.shape.size()) return false;
  double elements = 0;
  for (std::size_t i = 0; i < array.shape.size(); ++i)
    elements += std::abs(static_cast<double>(array.strides[i])) * array.shape[i];
  return elements < 0x1p56;
}

void require_memory(const Array& array, std::string_view role) {
  const std::int64_t element = size_of(array.dtype);
  std::int64_t bytes = element;
  for (const std::int64_t size : array.shape) {
    if (size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes)) continue;
    fail<InputError>("{} has the impossible shape {}", label_of(role, array.name), array.shape);
  }
  if (!array.strides.empty() && !has_possible_strides(array)) {
    fail<InputError>("{} of shape {} has the impossible strides {}", label_of(role, array.name),
                     array.shape, array.strides);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(array.data);
  if (bytes > 0 && (address == 0 || (address & (element - 1)) != 0)) {
    fail<InputError>("the data of {} are null or misaligned", label_of(role, array.name));
  }
}

/// The array in a shape that has the same elements in the same order.
Tensor tensor_of(const Array& array, const Shape& shape) {
  if (is_packed(array.shape, array.strides)) return borrowed(array.data, shape, array.dtype);
  const Layout own{array.shape, array.strides};
  const std::optional<Layout> view = shape == own.shape ? own : reshaped(own, shape);
  if (view) return wrap(array.data, {shape, array.dtype}, view->strides);
  return reshape(wrap(array.data, {own.shape, array.dtype}, own.strides), shape);
}

void require_lone_if_unnamed(const Array& array, const Arrays& arrays, std::string_view role) {
  if (array.name.empty() && arrays.size() > 1)
    fail<InputError>("an array without a name must be the only {}", role);
}

void add_to(Direction& direction, const Side& side, std::int64_t position, const Tensor& values,
            std::string_view role) {
  require_derivative(side, position);
  if (position != all_fields) {
    const Field& field = side.fields[position];
    if (std::ranges::count(direction.positions, position) > 0)
      fail<InputError>("{} is given twice", label_of(role, field.name));
    // Dynamic sizes are known only when the model runs.
    if (is_fixed(field.shape)) shape_for(field, field.name, values.shape(), role);
  }
  direction.positions.push_back(position);
  direction.tensors.push_back(values);
}

}  // namespace

Tensor borrowed(const void* data, const Shape& shape, DType dtype) {
  Access access{dtype, {shape, shape}};
  std::int64_t count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) {
    access.layout.strides[axis] = count;
  }
  if (count == 0) return ir::uninitialized({shape, dtype});
  return ir::Value::tensor(std::make_shared<ir::Value>(
      access, Device(), std::make_shared<Storage>(data, memory::Tier::host)));
}

std::int64_t field_in(const Array& array, const Side& side) {
  if (!array.name.empty()) return side.position_of(array.name);
  if (side.fields.size() == 1) return 0;
  require_line(side, array.shape);
  return all_fields;
}

Bound bind_arrays(const Side& side, const Arrays& arrays) {
  Bound bound{Form::fields, {}};
  for (const Array& array : arrays) {
    require_lone_if_unnamed(array, arrays, side.role);
    require_memory(array, side.role);
    const std::int64_t position = field_in(array, side);
    if (position == all_fields) {
      bound.form = Form::line;
      bound.tensors.push_back(tensor_of(array, array.shape));
      return bound;
    }
    const Field& field = side.fields[position];
    bound.tensors.resize(side.fields.size());
    if (bound.tensors[position].defined()) {
      fail<InputError>("{} is given twice", label_of(side.role, field.name));
    }
    bound.tensors[position] =
        tensor_of(array, shape_for(field, array.name, array.shape, side.role));
  }
  for (std::size_t i = 0; i < side.fields.size(); ++i) {
    if (!arrays.empty() && bound.tensors[i].defined()) continue;
    fail<InputError>("{} is missing", label_of(side.role, side.fields[i].name));
  }
  require_same_rows(side, bound.tensors);
  return bound;
}

Bound bind_tensors(const Side& side, Tensors tensors) {
  if (tensors.size() == side.fields.size()) return {Form::fields, side.shaped(std::move(tensors))};
  if (tensors.size() != 1 || side.ports.size() == 1)
    return {Form::ports, side.shaped(std::move(tensors))};
  require_line(side, tensors[0].shape());
  return {Form::line, std::move(tensors)};
}

Direction bind_direction(const Side& side, const Arrays& arrays, std::string_view role) {
  if (arrays.empty()) fail<InputError>("there is no {}", role);
  Direction direction;
  for (const Array& array : arrays) {
    require_lone_if_unnamed(array, arrays, role);
    require_memory(array, role);
    add_to(direction, side, field_in(array, side), tensor_of(array, array.shape), role);
  }
  return direction;
}

Direction bind_direction(const Side& side, const TensorMap& tensors, std::string_view role) {
  if (tensors.size() == 0) fail<InputError>("there is no {}", role);
  Direction direction;
  for (const auto& [name, tensor] : tensors)
    add_to(direction, side, side.position_of(name), tensor, role);
  return direction;
}

Tensors joined(const Side& side, const Bound& bound) {
  if (bound.form == Form::ports) return bound.tensors;
  if (bound.form == Form::fields) return side.join(bound.tensors);
  if (!side.is_one_line()) return side.join(separated(side, bound));
  const Tensor& line = bound.tensors[0];
  return {reshape(line, with_batch_axis(side.ports[0].port.shape, line.size(0)))};
}

Tensors separated(const Side& side, const Bound& bound) {
  if (bound.form == Form::ports) return side.separate(bound.tensors);
  if (bound.form == Form::fields) return side.shaped(bound.tensors);
  Shape widths;
  for (const Field& field : side.fields) widths.push_back(field.shape.numel());
  return side.shaped(split(flatten(bound.tensors[0], 1), widths, 1));
}

bool makes_line(const Side& side) {
  return std::ranges::all_of(side.fields, [&](const Field& field) {
    return is_fixed(field.shape) && !field.rows.empty() && field.rows == side.fields[0].rows;
  });
}

Tensor in_line(const Side& side, const Bound& bound) {
  const bool is_in_order = bound.form != Form::ports || side.is_one_line();
  Tensors parts = is_in_order ? bound.tensors : separated(side, bound);
  const bool is_mixed = std::ranges::count(parts, parts[0].dtype(), &Tensor::dtype) < parts.size();
  for (Tensor& part : parts) {
    part = flatten(unsqueeze(is_mixed ? part.to(DType::float64) : part, -1), 1);
  }
  return parts.size() == 1 ? parts[0] : concat(parts, 1);
}

bool has_derivative(const Side& side, std::size_t position) {
  const Field& field = side.fields[position];
  const auto is_in_integer_port = [&](const PortCodec& port) {
    return !is_floating(port.port.dtype.value_or(DType::float32)) &&
           std::ranges::count(port.fields, position) > 0;
  };
  return field.kind == Kind::real && Transform(field).type != Transform::Type::categories &&
         std::ranges::none_of(side.ports, is_in_integer_port);
}

void require_derivative(const Side& side, std::int64_t position) {
  if (position == all_fields || has_derivative(side, position)) return;
  fail<InputError>("{} holds indices or categories, which have no derivatives",
                   label_of(side.role, side.fields[position].name));
}

void require_shape(std::string_view role, std::string_view name, const Shape& given,
                   const Shape& wanted) {
  const bool has_rows = wanted.empty() || (!given.empty() && given[0] == wanted[0]);
  if (has_rows && are_one_layout(given, wanted)) return;
  if (wanted.empty()) fail_shape(label_of(role, name), given, "one value");
  const Shape sample = sample_shape(wanted);
  fail_shape(label_of(role, name), given,
             fmt::format("{} of {}{}", wanted[0], sample_text(sample),
                         given.numel() == wanted.numel() ? hint_at_order(given, sample) : ""));
}

void require_writable(const Arrays& outputs, std::initializer_list<const Arrays*> inputs) {
  for (const Array& output : outputs) {
    require_memory(output, "output");
    if (may_overlap_itself(output)) {
      fail<InputError>("{} has the strides {}, with which its elements may overlap",
                       label_of("output", output.name), output.strides);
    }
    const auto require_apart = [&](std::span<const Array> others) {
      if (std::ranges::any_of(others, [&](const Array& other) { return overlap(output, other); }))
        fail<InputError>("{} overlaps another array", label_of("output", output.name));
    };
    require_apart({outputs.data(), &output});
    for (const Arrays* others : inputs) require_apart(*others);
  }
}

}  // namespace glia::serve
