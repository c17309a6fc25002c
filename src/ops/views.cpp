// The rules of the primitives that change a tensor's shape.
#include "ir/views.hpp"

#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/value.hpp"

namespace glia::ir {
namespace {

Shape after_samples(Shape order) {
  for (std::int64_t& axis : order) ++axis;
  order.insert(0, 0);
  return order;
}

Shape with_samples(const Batch& at) {
  Shape shape = at.attributes.as<Shape>();
  shape.insert(0, at.size);
  return shape;
}

template <Op op>
Tensors batched_pieces(const Batch& at) {
  Pieces cut = at.attributes.as<Pieces>();
  ++cut.axis;
  cut.order = after_samples(cut.order);
  return batched_elements<op>({Attributes::of(std::move(cut)), at.inputs, at.is_batched, at.size});
}

}  // namespace

Primitive describe_reshape() {
  return {.form = Form::view,
          .infer = [](const Attributes& shape, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(), reshaped(layout_of(inputs[0]), shape.as<Shape>()).value()}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {reshape(backward.gradients[0], backward.inputs[0].shape())};
          },
          .batched = [](const Batch& at) { return Tensors{reshape(at[0], with_samples(at))}; },
          .linearity = Linearity::in_all};
}

Primitive describe_permute() {
  return {.form = Form::view,
          .infer = [](const Attributes& order, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(), permuted(layout_of(inputs[0]), order.as<Shape>())}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {permute(backward.gradients[0], inverse_order(backward.attributes.as<Shape>()))};
          },
          .batched =
              [](const Batch& at) {
                return Tensors{permute(at[0], after_samples(at.attributes.as<Shape>()))};
              },
          .linearity = Linearity::in_all};
}

Primitive describe_broadcast() {
  return {.form = Form::view,
          .infer = [](const Attributes& shape, const Tensors& inputs) -> std::vector<Access> {
            Layout layout = layout_of(inputs[0]);  // Its axes of size 1 have stride 0 already.
            layout.shape = shape.as<Shape>();
            while (layout.strides.size() < layout.shape.size()) layout.strides.insert(0, 0);
            return {{inputs[0].dtype(), layout}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            const Tensor& x = backward.inputs[0];
            const Tensor& g = backward.gradients[0];
            Axes repeated;
            for (std::int64_t axis = -g.rank(); axis < 0; ++axis) {
              if (axis < -x.rank() || x.size(axis) != g.size(axis)) repeated.push_back(axis);
            }
            return {reshape(sum(g, repeated), x.shape())};
          },
          .batched = [](const Batch& at) -> Tensors {
            const Shape shape = with_samples(at);
            Tensor x = at[0];
            while (x.rank() < std::ssize(shape)) x = unsqueeze(x, 1);
            return {broadcast_to(x, shape)};
          },
          .linearity = Linearity::in_all};
}

/// Its attribute is the result's device. The memory manager moves the elements.
Primitive describe_relocate() {
  return {.form = Form::view,
          .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {Value::of(inputs[0]).access()};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {backward.gradients[0].to(backward.inputs[0].device())};
          },
          .batched = batched_elements<Op::relocate>,
          .linearity = Linearity::in_all};
}

Primitive describe_slice() {
  return {
      .form = Form::view,
      .infer =
          [](const Attributes& attributes, const Tensors& inputs) {
            const auto& cut = attributes.as<Pieces>();
            std::vector<Access> results;
            results.reserve(cut.pieces.size());
            for (const Piece& piece : cut.pieces) {
              results.push_back({inputs[0].dtype(), cut.layout_of(piece, layout_of(inputs[0]))});
            }
            return results;
          },
      .gradient = [](const Backward& backward) -> Tensors {
        const auto& cut = backward.attributes.as<Pieces>();
        Pieces used{cut.axis, {}, cut.size, cut.order};
        Tensors parts;
        for (std::size_t i = 0; i < cut.pieces.size(); ++i) {
          if (!backward.gradients[i].defined()) continue;
          used.pieces.push_back(cut.pieces[i]);
          parts.push_back(backward.gradients[i]);
        }
        return {perform(Op::place, std::move(parts), Attributes::of(std::move(used)))};
      },
      .batched = batched_pieces<Op::slice>,
      .linearity = Linearity::in_all};
}

Primitive describe_place() {
  return {.infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const auto& cut = attributes.as<Pieces>();
            Shape shape = inputs[0].shape();
            shape[cut.axis] = cut.size;
            return {{inputs[0].dtype(), dense(shape, cut.order)}};
          },
          .gradient =
              [](const Backward& backward) {
                return perform_all(Op::slice, backward.gradients, backward.attributes);
              },
          .batched = batched_pieces<Op::place>,
          .linearity = Linearity::in_all};
}

}  // namespace glia::ir
