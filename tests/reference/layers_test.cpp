#include "reference/models.hpp"

namespace glia::test {
namespace {

using namespace nn;

struct LayerCase {
  std::string name;
  Module module;
  Tensors (*call)(const Module&, const Tensors&) = [](const Module& layer, const Tensors& inputs) {
    return layer.call(inputs);
  };
};

Module evaluating(const Module& module) {
  module.eval();
  return module;
}

Tensors attend_with_padding(const Module& module, const Tensors& x) {
  return {module.as<MultiheadAttention>().attend(x[0], x[1], x[2], {.key_padding_mask = x[3]})};
}

Tensors attend_with_mask(const Module& module, const Tensors& x) {
  return {module.as<MultiheadAttention>().attend(x[0], {}, {}, {.attn_mask = x[1]})};
}

Tensors encode_with_padding(const Module& module, const Tensors& x) {
  return {module.as<TransformerLayer>().run(x[0], {.key_padding_mask = x[1]})};
}

Tensors decode_with_masks(const Module& module, const Tensors& x) {
  return {module.as<TransformerLayer>().run(x[0], x[1], {.is_causal = true},
                                            {.key_padding_mask = x[2]})};
}

const RecurrentOptions deep{.num_layers = 2, .bidirectional = true};
const TransformerOptions plain{.dim_feedforward = 6, .dropout = 0};
const TransformerOptions norm_first{.dim_feedforward = 6, .dropout = 0, .norm_first = true};
const TransformerOptions unusual{.dim_feedforward = 6,
                                 .dropout = 0,
                                 .activation = "gelu",
                                 .layer_norm_eps = 0.1,
                                 .norm_first = true,
                                 .bias = false};

const std::vector<LayerCase> layers = {
    {"Identity", Identity()},
    {"ReLU", ReLU()},
    {"ReLU6", ReLU6()},
    {"ReLU1", ReLU1()},
    {"SELU", SELU()},
    {"GELU", GELU()},
    {"SiLU", SiLU()},
    {"Sigmoid", Sigmoid()},
    {"LogSigmoid", LogSigmoid()},
    {"Softsign", Softsign()},
    {"Tanh", Tanh()},
    {"Flatten", Flatten()},
    {"Concat", Concat()},
    {"Sum", Sum()},
    {"SinusoidalPositions", SinusoidalPositions()},
    {"LeakyReLU", LeakyReLU(0.2)},
    {"ELU", ELU(0.5)},
    {"GELU.tanh", GELU("tanh")},
    {"Softplus", Softplus(0.5)},
    {"Softmax", Softmax(1, 0.5)},
    {"LogSoftmax", LogSoftmax(1, 0.5)},
    {"Dropout.eval", evaluating(Dropout())},
    {"Unflatten", Unflatten(1, {3, 1})},
    {"Transpose", Transpose(0, 1)},
    {"Select", Select(1, 2)},
    {"Slice", Slice(1, 1)},
    {"Mean", Mean({0, 2})},
    {"Split", Split({1, 2})},
    {"Residual.pair", Residual(0.5)},
    {"BinaryArithmetic.add_relu", BinaryArithmetic(Arithmetic::add, FusedActivation::relu)},
    {"BinaryArithmetic.add_sigmoid", BinaryArithmetic(Arithmetic::add, FusedActivation::sigmoid)},
    {"BinaryArithmetic.subtract", BinaryArithmetic(Arithmetic::subtract)},
    {"BinaryArithmetic.multiply_relu6",
     BinaryArithmetic(Arithmetic::multiply, FusedActivation::relu6)},
    {"BinaryArithmetic.divide_relu1", BinaryArithmetic(Arithmetic::divide, FusedActivation::relu1)},
    {"BinaryArithmetic.divide_tanh", BinaryArithmetic(Arithmetic::divide, FusedActivation::tanh)},

    {"Linear", Linear(4, 3)},
    {"Linear.axis", Linear(3, 2, {.bias = false, .dim = 1})},
    {"ScaleShift", ScaleShift(3, {.dim = 1})},
    {"Embedding", Embedding(5, 3)},
    {"Embedding.padding", Embedding(5, 3, {.padding_idx = 1})},
    {"LearnedPositions", LearnedPositions(5, 4)},
    {"Sequential", mlp({4, 3, 2}, Tanh())},
    {"Residual", Residual({Linear(4, 4), Tanh()}, 0.5)},
    {"Branches", Branches{Linear(4, 2), Tanh()}},
    {"Parallel", Parallel{Linear(4, 2), Tanh()}},

    {"LayerNorm", LayerNorm({3, 2})},
    {"LayerNorm.no_bias", LayerNorm(4, {.eps = 0.1, .bias = false})},
    {"RMSNorm", RMSNorm(4)},
    {"BatchNorm", BatchNorm(4)},
    {"BatchNorm.rows", BatchNorm(3, {.eps = 0.1, .affine = false, .momentum = 0.3})},
    {"BatchNorm.eval", evaluating(BatchNorm(4))},
    {"BatchNorm.untracked", evaluating(BatchNorm(4, {.track_running_stats = false}))},
    {"GroupNorm", GroupNorm(2, 4)},
    {"InstanceNorm", InstanceNorm(4)},
    {"InstanceNorm.affine", InstanceNorm(2, {.affine = true})},

    {"Conv1d", Conv1d(2, 3, 3, {.same = true, .padding_mode = PadMode::circular})},
    {"Conv2d",
     Conv2d(2, 4, {3, 2}, {.stride = {2, 1}, .padding = 1, .dilation = {1, 2}, .groups = 2})},
    {"Conv3d", Conv3d(2, 2, 2, {.bias = false})},
    {"ConvTranspose1d", ConvTranspose1d(2, 1, 3, {.stride = 2, .padding = 1, .output_padding = 1})},
    {"ConvTranspose2d", ConvTranspose2d(2, 2, 2, {.dilation = 2, .groups = 2})},
    {"ConvTranspose3d", ConvTranspose3d(2, 1, 2, {.bias = false})},
    {"MaxPool1d", MaxPool1d(2)},
    {"MaxPool2d", MaxPool2d(2)},
    {"MaxPool3d", MaxPool3d(2)},
    {"AvgPool1d", AvgPool1d(2, {.padding = 1})},
    {"AvgPool2d", AvgPool2d(2, {.padding = 1})},
    {"AvgPool3d", AvgPool3d(2, {.padding = 1})},
    {"Upsample", Upsample({2, 1})},
    {"Upsample.linear", Upsample(3, {.mode = Interpolation::linear})},

    {"LSTM", LSTM(3, 2)},
    {"LSTM.state", LSTM(3, 2, deep)},
    {"GRU", GRU(3, 2, {.bias = false})},
    {"GRU.state", GRU(3, 2, deep)},

    {"MultiheadAttention.self", MultiheadAttention(4, 2)},
    {"MultiheadAttention.causal", MultiheadAttention(4, 2, {.bias = false, .is_causal = true})},
    {"MultiheadAttention.cross", MultiheadAttention(4, 2)},
    {"MultiheadAttention.padding", MultiheadAttention(4, 2), attend_with_padding},
    {"MultiheadAttention.added_mask", MultiheadAttention(4, 2), attend_with_mask},
    {"TransformerEncoderLayer", TransformerEncoderLayer(4, 2, plain)},
    {"TransformerEncoderLayer.options", TransformerEncoderLayer(4, 2, unusual),
     encode_with_padding},
    {"TransformerDecoderLayer", TransformerDecoderLayer(4, 2, plain)},
    {"TransformerDecoderLayer.masks", TransformerDecoderLayer(4, 2, norm_first), decode_with_masks},
    {"DecoderBlock", DecoderBlock(4, 2)},
    {"GPT2", GPT2({.vocab_size = 7, .n_positions = 6, .n_embd = 4, .n_layer = 2, .n_head = 2})},

    {"GraphConv", GraphConv(3, 2)},
    {"GraphConv.plain", GraphConv(3, 4, {.add_self_loops = false, .normalize = false})},
    {"GraphBlock", graph_block(Aggregation::sum, /*residual=*/false)},
    {"GraphBlock.mean_residual", graph_block(Aggregation::mean, /*residual=*/true)},
};

void check_layer(const LayerCase& layer, const Stored& stored, Execution execution) {
  const Module module = with_state(layer.module, stored);
  const auto call = [&](const Tensors& inputs) { return layer.call(module, inputs); };

  // The running statistics after one call.
  executed(execution, call)(stored.inputs());
  TensorMap buffers;
  for (const auto& [name, buffer] : module.named_buffers()) buffers.set(name, buffer);
  stored.expect("buffers", buffers);

  check_derivatives(stored, execution, call, module.named_parameters());
}

const bool has_layers = register_table("layers", layers, check_layer);

}  // namespace
}  // namespace glia::test
