#include "onnx/export/constants.hpp"

#include <glia/ops.hpp>

#include "onnx/export/primitives.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

Series integers_at(const Tensors& twins, Integer position) {
  Series values;
  for (const Tensor& twin : twins) values.push_back(flatten(twin)[position].item<Integer>());
  return values;
}

/// The one value of a tensor that repeats it.
std::string write_number(Wiring& wiring, const Tensors& twins) {
  Tensors numbers;
  for (Tensor twin : twins) {
    while (twin.rank() > 0) twin = twin[0];
    numbers.push_back(twin);
  }
  const DType dtype = twins[0].dtype();
  if (is_floating(dtype)) return wiring.sizes.real(stack(numbers).to_vector<double>(), dtype);
  const Series series = integers_at(numbers, 0);
  if (is_fixed(series)) return wiring.writer.constant(numbers[0]);
  return wiring.writer.cast(wiring.writer.emit("Squeeze", {wiring.sizes.fit(series).name}),
                            DType::int64, dtype);
}

/// Vectors of evenly spaced numbers, as from `arange` and `linspace`. Empty for any others.
std::string write_progression(Wiring& wiring, const Tensors& twins, const Series& count) {
  std::vector<double> firsts, steps;
  for (const Tensor& twin : twins) {
    const std::vector<double> values = twin.to_vector<double>();
    // A vector that is too short to show its start or its step has those of the example.
    if (values.size() < 2) {
      if (steps.empty()) return {};
      firsts.push_back(values.empty() ? firsts[0] : values[0]);
      steps.push_back(steps[0]);
      continue;
    }
    firsts.push_back(values[0]);
    const double step = steps.emplace_back((values.back() - values[0]) / (std::ssize(values) - 1));
    const double tolerance = 1e-14 * (std::abs(values[0]) + std::abs(values.back()));
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(std::abs(values[0] + step * i - values[i]) <= tolerance)) return {};
    }
  }
  Writer& writer = wiring.writer;
  const std::string range = wiring.range(wiring.sizes.fit(count)).name;
  if (firsts == std::vector<double>(twins.size(), 0) &&
      steps == std::vector<double>(twins.size(), 1)) {
    return writer.cast(range, DType::int64, twins[0].dtype());
  }
  // A single entry has no finite step.
  const std::string places = writer.cast(range, DType::int64, DType::float64);
  const std::string rise = writer.emit(
      "Where", {writer.emit("Equal", {range, writer.number(0, DType::int64)}), places,
                writer.emit("Mul", {places, wiring.sizes.real(steps, DType::float64)})});
  return writer.cast(writer.emit("Add", {rise, wiring.sizes.real(firsts, DType::float64)}),
                     DType::float64, twins[0].dtype());
}

}  // namespace

bool are_same_constant(const Tensors& twins) {
  const ir::Value& first = ir::Value::of(twins[0]);
  return std::ranges::all_of(twins, [&](const Tensor& twin) {
    const ir::Value& value = ir::Value::of(twin);
    if (value.is_traced() || twin.shape() != first.type.shape) return false;
    return (value.storage == first.storage && value.layout() == first.layout()) ||
           std::ranges::equal(twin.read<std::byte>(), twins[0].read<std::byte>());
  });
}

Wire write_constant(Wiring& wiring, const Tensors& twins) {
  std::vector<Shape> shapes;
  for (const Tensor& twin : twins) {
    if (ir::Value::of(twin).is_traced())
      fail("the function uses a placeholder of {} that is not among its inputs", twin.type());
    shapes.push_back(twin.shape());
  }
  Wire wire{"", twins[0].dtype(), dimensions_of(shapes)};
  if (std::ranges::all_of(twins, [](const Tensor& twin) {
        return twin.numel() > 0 && is_uniform(ir::layout_of(twin));
      })) {
    return wiring.broadcast({write_number(wiring, twins), wire.dtype, {}}, wire.shape);
  }
  constexpr Integer most_sizes = 16;
  if (are_same_constant(twins)) {
    wire.name = wiring.writer.constant(twins[0]);
  } else if (twins[0].numel() == 0) {
    return wiring.broadcast({wiring.writer.number(0, wire.dtype), wire.dtype, {}}, wire.shape);
  } else if (wire.shape.size() == 1 && is_fixed(wire.shape[0]) && wire.dtype == DType::int64 &&
             twins[0].numel() <= most_sizes) {
    Dimensions entries;
    for (Integer i = 0; i < twins[0].numel(); ++i) entries.push_back(integers_at(twins, i));
    wire.name = wiring.sizes.vector(entries);
  } else if (wire.shape.size() == 1) {
    wire.name = write_progression(wiring, twins, wire.shape[0]);
  }
  if (wire.name.empty()) {
    fail(
        "the function fills a tensor of {} in C++, differently in each trace; make it with "
        "operations, from `arange`",
        twins[0].type());
  }
  return wire;
}

}  // namespace glia::onnx
