#pragma once

#include <glia/ops/spatial.hpp>
#include <glia/shape.hpp>

#include <functional>
#include <optional>
#include <vector>

// What the operations should give, in float64 and plain loops. Nothing here uses a `Tensor`.
namespace glia::test::reference {

using Numbers = std::vector<double>;

struct Array {
  explicit Array(const Shape& sizes) : shape(sizes), values(sizes.numel()) {}

  /// The index lines up with the last axes, and an axis of size 1 repeats, as in broadcasting.
  double operator[](const Shape& index) const { return values[position(index)]; }
  double& operator[](const Shape& index) { return values[position(index)]; }
  std::size_t position(const Shape& index) const;

  Shape shape;
  Numbers values;
};
using Arrays = std::vector<Array>;

/// Visits every index in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit);
Array tabulate(const Shape& shape, const std::function<double(Shape)>& element);
/// `formula` of the broadcast elements of the operands.
Array map(const Arrays& operands, const std::function<double(const Numbers&)>& formula);
/// `formula` of the elements along `axes`, in row-major order. Those axes keep the size 1.
Array reduce(const Array& x, const Shape& axes,
             const std::function<double(const Numbers&)>& formula);
Array transposed(const Array& x);
Array matmul(const Array& a, const Array& b);
/// The x whose error function is `y`.
long double erfinv(long double y);

Array conv(const Array& x, const Array& weight, const ConvOptions& options);
Array conv_transpose(const Array& x, const Array& weight, const ConvTransposeOptions& options);
Array max_pool(const Array& x, const Axes& kernel, const PoolOptions& options);
Array avg_pool(const Array& x, const Axes& kernel, const PoolOptions& options);

struct Attention {
  double scale;
  /// What to add to the score at [..., query, key].
  std::function<double(const Shape&)> bias;
  /// What to multiply each weight by.
  std::optional<Array> kept = {};
};
Array attention(const Array& query, const Array& key, const Array& value, const Attention& options);

}  // namespace glia::test::reference
