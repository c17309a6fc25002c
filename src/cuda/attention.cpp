#include "ops/attention.hpp"

#include "core/arithmetic.hpp"
#include "cuda/primitives.hpp"
#include "cuda/queue.hpp"

#include <algorithm>

namespace glia::cuda {
namespace {

/// Launches the jobs of kernels/attention.cuh.
class AttentionJobs {
 public:
  AttentionJobs(Steps& steps, const ir::Attention& settings)
      : steps_(steps), settings_(settings), inputs_(steps.operands.inputs) {
    const Shape& query = inputs_[0].shape();
    heads_ = query.range(0, query.size() - 2).numel();
    for (const auto* side : {&inputs_, &steps.operands.outputs}) {
      for (const Array& array : *side) {
        if (array.shape().size() >= 2) batch_rank_ = std::max(batch_rank_, batch_rank_of(array));
      }
    }
    // Large tiles do more for each load, and spare a wide head from computing its scores twice.
    const bool pays =
        query.back() > 32 || heads_ * ceil_divide(rows_of(inputs_[0]), 64) >= gpu().processors;
    side_ = inputs_[0].dtype == DType::float32 && rows_of(inputs_[0]) > 32 && pays ? 64 : 32;
  }

  static std::int64_t rows_of(const Array& array) {
    return array.shape()[array.shape().size() - 2];
  }
  std::int64_t heads() const { return heads_; }
  Object heads_of(const Array& array) const { return matrices(array, batch_rank_); }

  /// With a block for each tile of matrices of this size, and these members after the scores.
  template <class... Members>
  void launch(const char* job, std::int64_t rows, std::int64_t columns,
              const Members&... members) const {
    const Object shared = scores();
    steps_.launch(Object::from("attention", job, {shared.type()}).with(shared, members...),
                  heads_ * ceil_divide(rows, side_) * ceil_divide(columns, side_));
  }

 private:
  Object scores() const {
    const auto& [scale, is_causal, has_mask, dropout_p, undefined] = settings_;
    const Array &query = inputs_[0], &key = inputs_[1];
    Shape shape = query.shape();
    shape.back() = rows_of(key);
    // The query stands in for what is absent, and is then not read.
    const Array& mask = has_mask ? inputs_[ir::Attention::mask] : query;
    const Array& stream = dropout_p > 0 ? inputs_[settings_.stream()] : query;
    return Object::from("attention", "Scores",
                        {type_name(query.dtype), std::to_string(side_), std::to_string(batch_rank_),
                         dropout_p > 0 ? "true" : "false"})
        .with(heads_of(query), heads_of(key), heads_of(inputs_[2]), heads_of(mask), scale,
              is_causal, has_mask, dropout_p, uniform_source(query.dtype, stream, shape));
  }

  Steps& steps_;
  const ir::Attention& settings_;
  const std::vector<Array>& inputs_;
  std::int64_t heads_;
  std::size_t batch_rank_ = 0;
  std::int64_t side_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_attention(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const AttentionJobs jobs(steps, spec.head.attributes.as<ir::Attention>());
    const Array& out = at.outputs[0];
    jobs.launch("Attend", AttentionJobs::rows_of(out), out.shape().back(), jobs.heads_of(out));
  });
}

std::unique_ptr<Kernel> prepare_attention_backward(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const AttentionJobs jobs(steps, spec.head.attributes.as<ir::Attention>());
    const Array &by_query = at.outputs[0], &by_key = at.outputs[1], &by_value = at.outputs[2];
    const std::int64_t queries = AttentionJobs::rows_of(by_query), width = by_query.shape().back();
    const Object gradient = jobs.heads_of(at.inputs.back());
    const Array summaries = steps.reserve(by_query.dtype, dense({jobs.heads(), queries, 3}));
    jobs.launch("SummarizeQueries", queries, 1, gradient, summaries);
    jobs.launch("ByQueries", queries, width, gradient, summaries, jobs.heads_of(by_query));
    jobs.launch("ByKeysAndValues", AttentionJobs::rows_of(by_key),
                std::max(width, by_value.shape().back()), gradient, summaries,
                jobs.heads_of(by_key), jobs.heads_of(by_value));
  });
}

}  // namespace glia::cuda
