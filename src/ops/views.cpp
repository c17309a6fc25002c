// The rules of the primitives that change a tensor's shape.
#include "ir/views.hpp"

#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/value.hpp"

namespace glia::ir {

Primitive describe_reshape() {
  return {.form = Form::view,
          .infer = [](const Attributes& shape, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(), reshaped(layout_of(inputs[0]), shape.as<Shape>()).value()}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {reshape(backward.gradients[0], backward.inputs[0].shape())};
          }};
}

Primitive describe_permute() {
  return {.form = Form::view,
          .infer = [](const Attributes& order, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(), permuted(layout_of(inputs[0]), order.as<Shape>())}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {permute(backward.gradients[0], inverse_order(backward.attributes.as<Shape>()))};
          }};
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
          }};
}

/// Its attribute is the result's device. The memory manager moves the elements.
Primitive describe_relocate() {
  return {.form = Form::view,
          .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {Value::of(inputs[0]).access()};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {backward.gradients[0].to(backward.inputs[0].device())};
          }};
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
      }};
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
              }};
}

}  // namespace glia::ir
