#include "autodiff/gradient_sum.hpp"

#include <glia/ops/elementwise.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "ir/padding.hpp"
#include "ops/padded_rows.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// Rows that are padding to one term may count in another.
Tensor settled(const Tensor& term) { return without_padding(zeroed_padding(term)); }

void accumulate(Tensor& total, const Tensor& term) {
  if (!total.defined()) {
    total = term;
  } else {
    total = have_same_padding(total, term) ? total + term : settled(total) + settled(term);
  }
}

}  // namespace

void GradientSum::add(const Tensor& term) {
  // In bfloat16, a sum of many terms would stop growing.
  dtype_ = term.dtype();
  if (whole_.defined()) whole_ = whole_.to(compute_dtype(dtype_));
  accumulate(whole_, whole_.defined() ? term.to(whole_.dtype()) : term);
}

void GradientSum::add(const Pieces& cut, const Tensors& parts) {
  order_ = cut.order;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined()) continue;
    const Piece& piece = cut.pieces[i];
    const std::int64_t last = piece.start + (piece.count - 1) * piece.step;
    const Span span = piece.step > 0 ? Span(cut.axis, piece.start, last, piece.step)
                                     : Span(cut.axis, last, piece.start, piece.step);
    accumulate(parts_.try_emplace(span, Part{piece, cut.size, {}}).first->second.gradient,
               settled(parts[i]));
  }
}

void GradientSum::add_rows(const Tensors& inputs, const Tensor& rows) {
  taken_from_ = inputs[0];
  indices_.push_back(without_padding(inputs[1]));
  rows_.push_back(settled(rows));
}

Tensor GradientSum::total() const {
  /// Parts that do not overlap, which one `place` can join.
  struct Layer {
    Pieces cut;
    Tensors parts = {};
    std::int64_t highest = -1;
  };
  std::vector<Layer> layers;
  for (const auto& [span, part] : parts_) {
    const std::int64_t axis = std::get<0>(span), lowest = std::get<1>(span);
    auto layer = std::ranges::find_if(
        layers, [&](const Layer& open) { return open.cut.axis == axis && open.highest < lowest; });
    if (layer == layers.end()) layer = layers.insert(layer, Layer{{axis, {}, part.size, order_}});
    layer->cut.pieces.push_back(part.piece);
    layer->parts.push_back(part.gradient);
    layer->highest = std::get<2>(span);
  }
  Tensor total = whole_.defined() ? whole_.to(dtype_) : Tensor();
  for (Layer& layer : layers) {
    accumulate(total, perform(Op::place, std::move(layer.parts), Attributes::of(layer.cut)));
  }
  if (!rows_.empty()) {
    const Tensors inputs{taken_from_, concat(indices_)}, gradients{concat(rows_, 1)};
    accumulate(total, primitive(Op::take).gradient({{}, inputs, {}, gradients, {true, false}})[0]);
  }
  return total;
}

}  // namespace glia::ir
