// The primitive behind all Fourier transforms.
#include "ops/fourier.hpp"

#include <glia/ops/shaping.hpp>

#include "ir/trace.hpp"
#include "ir/value.hpp"
#include "ir/views.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace glia::ir {
namespace {

/// Their product is less than `size` if that has a large prime factor. The first passes have the
/// shortest runs of like work, so they take the large radices, and powers of two fill vectors.
Shape radices_of(std::int64_t size) {
  if (size == 1) return {1};
  Shape radices;
  const auto take = [&](std::int64_t radix) {
    for (; size % radix == 0; size /= radix) radices.push_back(radix);
  };
  take(8);
  const std::size_t eights = radices.size();
  take(4);
  for (std::int64_t radix = 2; radix <= FourierPasses::largest_radix; ++radix) take(radix);
  std::sort(radices.begin() + eights, radices.end(), std::greater());
  return radices;
}

/// The first multiple of 8 from `least` on that has no prime factors but 2, 3 and 5.
std::int64_t smooth_size(std::int64_t least) {
  std::int64_t best = INT64_MAX;
  for (std::int64_t fives = 8; fives < 8 * least; fives *= 5) {
    for (std::int64_t threes = fives; threes < 8 * least; threes *= 3) {
      std::int64_t size = threes;
      while (size < least) size *= 2;
      best = std::min(best, size);
    }
  }
  return best;
}

std::vector<Access> infer_fourier(const Attributes& attributes, const Tensors& inputs) {
  const auto& settings = attributes.as<Fourier>();
  const Access part{inputs[0].dtype(),
                    dense({inputs[0].size(0), settings.kept, inputs[0].size(2)})};
  return std::vector(settings.gives_real ? 1 : 2, part);
}

/// The adjoint is the opposite transform, with the two ends swapped.
Tensors fourier_gradient(const Backward& backward) {
  Fourier adjoint = backward.attributes.as<Fourier>();
  adjoint.kept = backward.inputs[0].size(1);
  adjoint.is_inverse = !adjoint.is_inverse;
  adjoint.gives_real = backward.inputs.size() == 1 || !backward.needs[1];
  Tensors parts{or_zeros(backward.gradients[0], backward.outputs[0])};
  if (backward.outputs.size() == 2 && backward.gradients[1].defined())
    parts.push_back(backward.gradients[1]);
  return perform_all(Op::fourier, std::move(parts), Attributes::of(adjoint));
}

/// By the usual count, which is that of radix 2.
double fourier_flops(const Operation& operation) {
  const Shape& shape = operation.inputs[0].layout.shape;
  const auto length = static_cast<double>(operation.attributes.as<Fourier>().length);
  const bool is_complex = operation.inputs.size() == 2 && operation.outputs.size() == 2;
  return (is_complex ? 5 : 2.5) * length * std::log2(length) * shape[0] * shape[2];
}

}  // namespace

FourierPasses::FourierPasses(std::int64_t length, std::int64_t given, std::int64_t kept)
    : size(length), radices(radices_of(length)) {
  if (radices.numel() == length) return;
  convolves = true;
  size = smooth_size(std::max<std::int64_t>(given + kept, 2));
  radices = radices_of(size);
}

Primitive describe_fourier() {
  return {.infer = infer_fourier,
          .gradient = fourier_gradient,
          .flops = fourier_flops,
          .linearity = Linearity::in_all,
          .batch_inputs = 2};
}

Tensors fourier_along(std::int64_t axis, Tensors parts, const Fourier& settings) {
  // An export must do the same at all sizes, and has no layouts to care for.
  const Shape order =
      Trace::is_literal() ? identity_order(parts[0].rank()) : memory_order(layout_of(parts[0]));
  const Shape places = inverse_order(order);
  const std::int64_t place = places[axis];
  Shape shape = permuted(parts[0].shape(), order);
  const Shape signals{shape.range(0, place).numel(), shape[place],
                      shape.range(place + 1, shape.size()).numel()};
  for (Tensor& part : parts) part = reshape(permute(part, order), signals);
  parts = perform_all(Op::fourier, std::move(parts), Attributes::of(settings));
  shape[place] = settings.kept;
  for (Tensor& part : parts) part = permute(reshape(part, shape), places);
  return parts;
}

}  // namespace glia::ir
