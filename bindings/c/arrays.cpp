#include "c/arrays.hpp"

#include "c/boundary.hpp"
#include "core/layout.hpp"
#include "train/chunks.hpp"

#include <glia/ops.hpp>

#include <algorithm>

namespace glia::c {
namespace {

bool is_unnamed(const glia_array& array) { return array.name == nullptr || *array.name == 0; }

std::uintptr_t address_of(const glia_array& array, std::int64_t sample) {
  return reinterpret_cast<std::uintptr_t>(array.data) +
         bytes_of(sample * array.width, dtype_for(array.dtype));
}

}  // namespace

Arrays checked_arrays(const glia_array* arrays, int count, const char* what) {
  if (count < 1) fail<InputError>("there are {} {}", count, what);
  const Arrays all(not_null(arrays, what), count);
  for (const glia_array& array : all) {
    const std::size_t size = size_of(dtype_for(array.dtype));
    if (array.samples < 0 || array.width < 0)
      fail<InputError>("one of the {} has {} samples of {} values", what, array.samples,
                       array.width);
    if (array.samples > 0 && array.width > 0 &&
        (array.data == nullptr || address_of(array, 0) % size != 0)) {
      fail<InputError>("the data of one of the {} are null or misaligned", what);
    }
  }
  return all;
}

Tensor Bound::rows(std::int64_t first, std::int64_t count) const {
  const TensorType type{with_batch_axis(*shape, count), dtype_for(array->dtype)};
  return wrap(
      static_cast<const std::byte*>(array->data) + bytes_of(first * array->width, type.dtype), type,
      row_major(type.shape));
}

void require_apart(const std::vector<Bound>& inputs, const std::vector<Bound>& outputs) {
  const auto ends_after = [](const Bound& a, const Bound& b) {
    return address_of(*a.array, a.array->samples) > address_of(*b.array, 0);
  };
  for (const Bound& output : outputs) {
    for (const auto* others : {&inputs, &outputs}) {
      for (const Bound& other : *others) {
        if (&other != &output && ends_after(output, other) && ends_after(other, output))
          fail<InputError>("an output overlaps another array");
      }
    }
  }
}

std::int64_t variable_of(const glia_array& array, const Side& side, const char* role) {
  if (is_unnamed(array)) return all_variables;
  const auto found = std::ranges::find(side.variables, array.name, &Variable::name);
  if (found == side.variables.end()) {
    fail<InputError>("the model has no {} '{}'; {}", role, array.name,
                     suggest(array.name, side.names()));
  }
  return found - side.variables.begin();
}

bool has_shape_of_rank(const glia_array& array, std::size_t rank) {
  return array.shape != nullptr && array.rank == rank;
}

Bound bind(const glia_array& array, const Side& side, const char* role, std::int64_t samples) {
  const std::int64_t variable = variable_of(array, side, role);
  const Bound bound{&array, variable,
                    variable == all_variables ? &side.shape : &side.variables[variable].shape};
  if (array.width != bound.shape->numel() || array.samples != samples) {
    fail<InputError>("the {}{} has {} samples of {} values, but must have {} of {}", role,
                     is_unnamed(array) ? "" : fmt::format(" '{}'", array.name), array.samples,
                     array.width, samples, bound.shape->numel());
  }
  const bool is_one_variable = variable != all_variables || side.variables.size() == 1;
  if (is_one_variable && has_shape_of_rank(array, bound.shape->size())) {
    const Shape given(std::span(array.shape, array.rank));
    if (given != *bound.shape && !same_but_for_unit_axes(given, *bound.shape)) {
      fail<InputError>("a sample of the {} is {} in row-major order, but must be {}", role, given,
                       *bound.shape);
    }
  }
  return bound;
}

void bind_all(Arrays arrays, const Side& side, const char* role, std::int64_t samples,
              std::vector<Bound>& bound) {
  const std::size_t before = bound.size();
  for (const glia_array& array : arrays) bound.push_back(bind(array, side, role, samples));
  sort_each_once(std::span(bound).subspan(before), side, role);
}

void sort_each_once(std::span<Bound> added, const Side& side, const char* role) {
  std::ranges::sort(added, {}, &Bound::variable);
  if (added[0].variable == all_variables) {
    if (added.size() > 1) fail<InputError>("an array without a name must be the only {}", role);
    return;
  }
  for (std::int64_t i = 0; i < side.variables.size(); ++i) {
    const auto uses = std::ranges::count(added, i, &Bound::variable);
    if (uses == 1) continue;
    fail<InputError>("the {} '{}' is {}", role, side.variables[i].name,
                     uses == 0 ? "missing" : "given twice");
  }
}

Tensor joined(const Side& side, const std::vector<Tensor>& parts) {
  if (parts.size() > 1) return side.join(parts);
  if (side.axis == 0 || side.variables.size() == 1) {
    return reshape(parts[0], with_batch_axis(side.shape, parts[0].size(0)));
  }
  Shape widths;
  for (const Variable& variable : side.variables) widths.push_back(variable.shape.numel());
  return side.join(split(flatten(parts[0], 1), widths, 1));
}

Tensor in_line(const Side& side, const Tensor& values) {
  const auto flat = [](const Tensor& x) { return flatten(unsqueeze(x, -1), 1); };
  if (side.axis == 0 || side.variables.size() == 1) return flat(values);
  std::vector<Tensor> parts = side.separate(values);
  std::ranges::transform(parts, parts.begin(), flat);
  return concat(parts, 1);
}

job::Column column_of(const Tensor& values, const char* name) {
  return {.path = name, .counts = {{name, {values.size(0)}}}, .values = values};
}

}  // namespace glia::c
