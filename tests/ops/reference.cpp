#include "ops/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace glia::test::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Shape broadcast(Shape a, Shape b) {
  while (a.size() < b.size()) a.insert(0, 1);
  while (b.size() < a.size()) b.insert(0, 1);
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
  }
  return a;
}

/// An option's value on an axis of [batch, channels, space...].
std::int64_t on(const Shape& option, std::size_t axis) {
  return option[option.size() == 1 ? 0 : axis - 2];
}

/// The entry that a padded axis has at `at`, or -1 for a constant.
std::int64_t unpadded(std::int64_t at, std::int64_t size, PadMode mode) {
  if (at >= 0 && at < size) return at;
  if (mode == PadMode::circular) return (at % size + size) % size;
  if (mode == PadMode::reflect) return at < 0 ? -at : 2 * (size - 1) - at;
  return mode == PadMode::replicate ? std::clamp<std::int64_t>(at, 0, size - 1) : -1;
}

Array pool(const Array& x, const Axes& kernel, const PoolOptions& options,
           const std::function<double(const Numbers& inside, std::int64_t taps)>& formula) {
  const Axes& stride = options.stride.empty() ? kernel : options.stride;
  Shape shape = x.shape;
  Shape window = Shape::filled(shape.size(), 1);
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    window[axis] = on(kernel, axis);
    shape[axis] =
        (shape[axis] + 2 * on(options.padding, axis) - window[axis]) / on(stride, axis) + 1;
  }
  return tabulate(shape, [&](const Shape& out) {
    Numbers inside;
    for_each_index(window, [&](const Shape& tap) {
      Shape in = out;
      for (std::size_t axis = 2; axis < in.size(); ++axis) {
        in[axis] = out[axis] * on(stride, axis) + tap[axis] - on(options.padding, axis);
        if (in[axis] < 0 || in[axis] >= x.shape[axis]) return;
      }
      inside.push_back(x[in]);
    });
    return formula(inside, window.numel());
  });
}

}  // namespace

std::size_t Array::position(const Shape& index) const {
  const std::int64_t* at = index.end() - shape.size();
  std::int64_t result = 0;
  for (const std::int64_t size : shape) {
    result = result * size + (size == 1 ? 0 : *at);
    ++at;
  }
  return result;
}

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index = Shape::filled(shape.size(), 0);
  for (std::int64_t left = shape.numel(); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) {
      index[axis] = 0;
    }
  }
}

Array tabulate(const Shape& shape, const std::function<double(Shape)>& element) {
  Array result(shape);
  for_each_index(shape, [&](const Shape& index) { result[index] = element(index); });
  return result;
}

Array map(const Arrays& operands, const std::function<double(const Numbers&)>& formula) {
  Shape shape;
  for (const Array& operand : operands) shape = broadcast(shape, operand.shape);
  Numbers elements(operands.size());
  return tabulate(shape, [&](const Shape& index) {
    for (std::size_t i = 0; i < operands.size(); ++i) elements[i] = operands[i][index];
    return formula(elements);
  });
}

Array reduce(const Array& x, const Shape& axes,
             const std::function<double(const Numbers&)>& formula) {
  Shape shape = x.shape;
  for (const std::int64_t axis : axes) shape[axis] = 1;
  Array result(shape);
  std::vector<Numbers> groups(result.values.size());
  for_each_index(x.shape,
                 [&](const Shape& index) { groups[result.position(index)].push_back(x[index]); });
  std::transform(groups.begin(), groups.end(), result.values.begin(), formula);
  return result;
}

Array transposed(const Array& x) {
  const auto swapped = [](Shape list) {
    std::swap(list[list.size() - 2], list.back());
    return list;
  };
  return tabulate(swapped(x.shape), [&](const Shape& index) { return x[swapped(index)]; });
}

Array matmul(const Array& a, const Array& b) {
  const std::int64_t depth = a.shape.back();
  const std::int64_t columns = b.shape.back();
  Shape shape =
      broadcast(a.shape.range(0, a.shape.size() - 2), b.shape.range(0, b.shape.size() - 2));
  shape.push_back(a.shape[a.shape.size() - 2]);
  shape.push_back(columns);
  return tabulate(shape, [&](const Shape& index) {
    Shape row = index;
    Shape column = index;
    row.back() = column[column.size() - 2] = 0;
    const std::size_t left = a.position(row);
    const std::size_t right = b.position(column);
    double total = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      total += a.values[left + k] * b.values[right + k * columns];
    }
    return total;
  });
}

long double erfinv(long double y) {
  if (std::isnan(y) || std::abs(y) >= 1) return std::abs(y) == 1 ? y * infinity : std::nan("");
  // Newton's method from 0 never overshoots, since erf is concave there.
  const long double target = std::abs(y);
  const long double slope_at_zero = 2 / std::sqrt(std::acos(-1.0L));
  long double x = 0;
  for (long double step = 1; step > x * 1e-18L; x += step) {
    const long double gap = target < 0.5 ? target - std::erf(x) : std::erfc(x) - (1 - target);
    step = gap / (slope_at_zero * std::exp(-x * x));
  }
  return std::copysign(x, y);
}

Array conv(const Array& x, const Array& weight, const ConvOptions& options) {
  Shape shape = x.shape;
  Shape before = x.shape;
  shape[1] = weight.shape[0];
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    const std::int64_t size = x.shape[axis];
    const std::int64_t stride = on(options.stride, axis);
    const std::int64_t reach = (weight.shape[axis] - 1) * on(options.dilation, axis) + 1;
    if (options.same) {
      shape[axis] = (size + stride - 1) / stride;
      before[axis] = std::max<std::int64_t>((shape[axis] - 1) * stride + reach - size, 0) / 2;
    } else {
      before[axis] = on(options.padding, axis);
      shape[axis] = (size + 2 * before[axis] - reach) / stride + 1;
    }
  }
  Shape taps = weight.shape;
  taps[0] = 1;
  return tabulate(shape, [&](const Shape& out) {
    const std::int64_t group = out[1] / (shape[1] / options.groups);
    double total = 0;
    for_each_index(taps, [&](Shape tap) {
      tap[0] = out[1];
      Shape in = out;
      in[1] = group * taps[1] + tap[1];
      for (std::size_t axis = 2; axis < in.size(); ++axis) {
        const std::int64_t at = out[axis] * on(options.stride, axis) +
                                tap[axis] * on(options.dilation, axis) - before[axis];
        in[axis] = unpadded(at, x.shape[axis], options.padding_mode);
        if (in[axis] < 0) return;
      }
      total += x[in] * weight[tap];
    });
    return total;
  });
}

Array conv_transpose(const Array& x, const Array& weight, const ConvTransposeOptions& options) {
  Shape shape = x.shape;
  shape[1] = weight.shape[1] * options.groups;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    shape[axis] = (shape[axis] - 1) * on(options.stride, axis) - 2 * on(options.padding, axis) +
                  (weight.shape[axis] - 1) * on(options.dilation, axis) +
                  on(options.output_padding, axis) + 1;
  }
  Shape taps = weight.shape;
  taps[0] = 1;
  Array result(shape);
  for_each_index(x.shape, [&](const Shape& in) {
    const std::int64_t group = in[1] / (x.shape[1] / options.groups);
    for_each_index(taps, [&](Shape tap) {
      tap[0] = in[1];
      Shape out = in;
      out[1] = group * taps[1] + tap[1];
      for (std::size_t axis = 2; axis < out.size(); ++axis) {
        out[axis] = in[axis] * on(options.stride, axis) + tap[axis] * on(options.dilation, axis) -
                    on(options.padding, axis);
        if (out[axis] < 0 || out[axis] >= shape[axis]) return;
      }
      result[out] += x[in] * weight[tap];
    });
  });
  return result;
}

Array max_pool(const Array& x, const Axes& kernel, const PoolOptions& options) {
  return pool(x, kernel, options, [](const Numbers& inside, std::int64_t) {
    return *std::max_element(inside.begin(), inside.end());
  });
}

Array avg_pool(const Array& x, const Axes& kernel, const PoolOptions& options) {
  return pool(x, kernel, options, [&](const Numbers& inside, std::int64_t taps) {
    double total = 0;
    for (const double value : inside) total += value;
    return total / static_cast<double>(options.count_include_pad ? taps : std::ssize(inside));
  });
}

Array attention(const Array& query, const Array& key, const Array& value,
                const Attention& options) {
  const Array scores = matmul(query, transposed(key));
  const Array weights = tabulate(scores.shape, [&](const Shape& index) {
    return std::exp(options.scale * scores[index] + options.bias(index));
  });
  const Array totals = reduce(weights, {std::ssize(scores.shape) - 1}, [](const Numbers& row) {
    double total = 0;
    for (const double weight : row) total += weight;
    return total;
  });
  const Array shares = tabulate(scores.shape, [&](const Shape& index) {
    const double share = totals[index] == 0 ? 0 : weights[index] / totals[index];
    return options.kept ? share * (*options.kept)[index] : share;
  });
  return matmul(shares, value);
}

}  // namespace glia::test::reference
