#include <glia/autodiff.hpp>
#include <glia/nn/losses.hpp>
#include <glia/ops.hpp>

#include "reference/reference.hpp"

namespace glia::test {
namespace {

using LossFunction = Tensor (*)(X prediction, X target, const LossOptions& options);

template <LossFunction loss>
Tensors reductions(X x, X y) {
  return {loss(x, y, {}), loss(x, y, {Reduction::sum}), loss(x, y, {Reduction::none})};
}

template <LossFunction loss>
Tensor weighted(X x, X y, X weight, X mask) {
  return loss(x, y, {.sample_weight = detach(weight), .mask = mask});
}

Tensor huber(X x, X y, const LossOptions& options) { return huber_loss(x, y, 0.7, options); }

Tensor bce(X x, X y, const LossOptions& options) {
  return binary_cross_entropy(x, detach(y), options);
}

Tensor entropy(X x, X y, const LossOptions& options) {
  return cross_entropy(x, y,
                       {.reduction = options.reduction,
                        .sample_weight = options.sample_weight,
                        .mask = options.mask});
}

Tensor two_terms(X a, X b, X c, X d) {
  return nn::total_loss({{0.3, nn::Loss::mse().term(a, b)}, {2, nn::Loss::l1().term(c, d)}});
}

const FunctionTable loss_functions = {
    {"mse", reductions<mse_loss>},
    {"mse.weighted", weighted<mse_loss>},
    {"l1", reductions<l1_loss>},
    {"l1.weighted", weighted<l1_loss>},
    {"huber", reductions<huber>},
    {"huber.weighted", weighted<huber>},
    {"bce", reductions<bce>},
    {"bce.weighted", weighted<bce>},
    {"bce_with_logits", reductions<binary_cross_entropy_with_logits>},
    {"bce_with_logits.weighted", weighted<binary_cross_entropy_with_logits>},
    {"cross_entropy", reductions<entropy>},
    {"cross_entropy.weighted", weighted<entropy>},
    {"cross_entropy.rows", [](X x, X y) { return cross_entropy(x, y); }},
    {"cross_entropy.vector", [](X x, X y) { return cross_entropy(x, y); }},
    {"cross_entropy.last_axis", [](X x, X y) { return cross_entropy(x, y, {.dim = -1}); }},
    {"cross_entropy.ignored", [](X x, X y) { return cross_entropy(x, y); }},
    {"cross_entropy.smoothed",
     [](X x, X y) { return cross_entropy(x, y, {.label_smoothing = 0.2}); }},
    {"cross_entropy.every_option",
     [](X x, X y, X w) {
       return cross_entropy(x, y, {.weight = detach(w), .ignore_index = 2, .label_smoothing = 0.1});
     }},
    {"cross_entropy.probabilities", [](X x, X y) { return cross_entropy(x, softmax(y)); }},
    {"cross_entropy.probabilities_options",
     [](X x, X y, X w) {
       return cross_entropy(x, softmax(y), {.weight = detach(w), .label_smoothing = 0.1});
     }},
    {"total_loss", two_terms},
};

const bool has_losses = register_table("losses", loss_functions, check_function);

}  // namespace
}  // namespace glia::test
