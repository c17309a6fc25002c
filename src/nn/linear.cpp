#include <glia/autodiff.hpp>
#include <glia/nn/linear.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"
#include "nn/weights.hpp"

namespace glia::nn {
namespace {

using Integer = std::int64_t;

Config embedding_config(Integer count, Integer out, const EmbeddingOptions& options) {
  Spec spec("embedding");
  spec.at_least("num_embeddings", count).at_least("out", out);
  if (const auto row = options.padding_idx) {
    spec.at_least("padding_idx", *row, -count)
        .require(*row < count, "padding_idx", fmt::format("must be below {}, not {}", count, *row));
  }
  return spec;
}

}  // namespace

Linear::Linear(Integer in, Integer out, const LinearOptions& options)
    : Layer(Spec("linear")
                .at_least("in", in)
                .at_least("out", out)
                .set("bias", options.bias)
                .set("dim", options.dim)),
      weight(uniform_parameter({out, in}, in)),
      dim_(options.dim) {
  if (options.bias) bias = uniform_parameter({out}, in);
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight, if_any(bias), dim_); }

void Linear::members(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

void Linear::declare(Traits& traits) const {
  traits.inputs = {{.has_channels_last = dim_ != 1, .width = weight.shape()[1]}};
}

ScaleShift::ScaleShift(Integer size, const ScaleShiftOptions& options)
    : Layer(Spec("scale_shift")
                .at_least("size", size)
                .set("scale", options.scale)
                .set("shift", options.shift)
                .set("dim", options.dim)),
      size_(size),
      dim_(options.dim) {
  if (options.scale) weight = Parameter(ones({size}));
  if (options.shift) bias = Parameter(zeros({size}));
}

Tensor ScaleShift::forward(const Tensor& x) const {
  if (x.size(dim_) != size_) fail("axis {} of {} must have size {}", dim_, x.shape(), size_);
  return scale_shift(x, weight, bias, dim_);
}

void ScaleShift::members(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

Embedding::Embedding(Integer num_embeddings, Integer out, const EmbeddingOptions& options)
    : Layer(embedding_config(num_embeddings, out, options)) {
  Tensor rows = normal_weights({num_embeddings, out});
  if (options.padding_idx) {
    padding_idx_ = (*options.padding_idx + num_embeddings) % num_embeddings;
    rows = update_slice(rows, 0, *padding_idx_, zeros({out}));
  }
  weight = Parameter(rows);
}

Tensor Embedding::forward(const Tensor& indices) const {
  Tensor rows = index_select(weight, 0, indices);
  if (!padding_idx_) return rows;
  return where(unsqueeze(indices.to(DType::int64) == *padding_idx_, -1), detach(rows), rows);
}

void Embedding::members(Members& members) { members.add("weight", weight); }

void Embedding::declare(Traits& traits) const {
  traits.inputs = {
      {.has_channels_last = true, .takes_indices = true, .index_count = weight.shape()[0]}};
}

Dropout::Dropout(double p) : Layer(Spec("dropout").fraction("p", p)), p_(p) {}

Tensor Dropout::forward(const Tensor& x) const { return p_ > 0 && training() ? dropout(x, p_) : x; }

void Dropout::declare(Traits& traits) const { traits.passes_inputs_on = true; }

std::vector<ModuleType> linear_types() {
  return {
      {"linear",
       {"in", "out", "bias", "dim"},
       [](const Blueprint& b) {
         const auto dim = b.get<Integer>("dim", -1);
         return Linear(b.input_size("in", dim), b.get<Integer>("out"), {b.get("bias", true), dim});
       }},
      {"scale_shift",
       {"size", "scale", "shift", "dim"},
       [](const Blueprint& b) {
         const auto dim = b.get<Integer>("dim", -1);
         return ScaleShift(b.input_size("size", dim),
                           {b.get("scale", true), b.get("shift", true), dim});
       }},
      {"embedding",
       {"num_embeddings", "out", "padding_idx"},
       [](const Blueprint& b) {
         EmbeddingOptions options;
         if (b.contains("padding_idx")) options.padding_idx = b.get<Integer>("padding_idx");
         return Embedding(b.get<Integer>("num_embeddings"), b.get<Integer>("out"), options);
       }},
      {"dropout", {"p"}, [](const Blueprint& b) { return Dropout(b.get("p", 0.5)); }},
  };
}

}  // namespace glia::nn
