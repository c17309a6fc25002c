// The layers that users' own models are made of. "peers/torch_field.py" has the same models.
#include "workloads.hpp"

namespace bench {
namespace {

using namespace glia;
using nn::Sequential;

/// The shapes are those of one sample.
Problem regression(const nn::Module& model, const Shape& input, const Shape& target) {
  const auto make_batch = [=](std::int64_t samples) {
    Tensors batch;
    for (Shape shape : {input, target}) {
      shape.insert(0, samples);
      batch.push_back(randn(shape));
    }
    return batch;
  };
  return {model, make_batch,
          [=](const Tensors& batch) { return mse_loss(model(batch[0]), batch[1]); },
          nn::Loss::mse()};
}

Problem images(Sequential model, std::int64_t channels, std::int64_t side) {
  model.add(nn::Mean({2, 3}));
  model.add(nn::Linear(channels, 10));
  return classification(model, [=](std::int64_t samples) {
    return Tensors{randn({samples, 3, side, side}), randint(0, 10, {samples})};
  });
}

Sequential conv_norm(std::int64_t in, std::int64_t out, std::int64_t size, std::int64_t stride = 1,
                     std::int64_t groups = 1) {
  return {nn::Conv2d(in, out, size,
                     {.stride = stride, .padding = size / 2, .groups = groups, .bias = false}),
          nn::BatchNorm(out)};
}

/// The input, and after its channels those that `layers` make of it.
Sequential skip(const Sequential& layers) {
  return {nn::Branches{nn::Identity(), layers}, nn::Concat(1)};
}

}  // namespace

Problem resnet(const Size& size) {
  Sequential model;
  std::int64_t channels = 3;
  for (int stage = 0; stage < 3; ++stage) {
    const std::int64_t in = std::exchange(channels, size.width << stage);
    model.add(Sequential{conv_norm(in, channels, 3, stage == 0 ? 1 : 2), nn::ReLU()});
    for (int i = 0; i < size.depth; ++i) {
      model.add(nn::Residual{conv_norm(channels, channels, 3), nn::ReLU(),
                             conv_norm(channels, channels, 3)});
      model.add(nn::ReLU());
    }
  }
  return images(model, channels, 32);
}

Problem mobilenet(const Size& size) {
  const auto block = [](std::int64_t in, std::int64_t out, std::int64_t taps, std::int64_t stride) {
    const std::int64_t wide = 4 * in;
    const Sequential gate{nn::Mean({2, 3}), nn::Unflatten(1, {wide, 1, 1}), nn::Conv2d(wide, in, 1),
                          nn::SiLU(),       nn::Conv2d(in, wide, 1),        nn::Sigmoid()};
    return Sequential{conv_norm(in, wide, 1),
                      nn::SiLU(),
                      conv_norm(wide, wide, taps, stride, wide),
                      nn::SiLU(),
                      nn::Branches{nn::Identity(), gate},
                      nn::BinaryArithmetic(nn::Arithmetic::multiply),
                      conv_norm(wide, out, 1)};
  };
  const std::int64_t first = size.width, last = first * 5 / 3;
  Sequential model{conv_norm(3, first, 3, 2), nn::SiLU()};
  for (int i = 0; i < size.depth; ++i) model.add(nn::Residual(block(first, first, 3, 1)));
  model.add(block(first, last, 3, 2));
  for (int i = 0; i < size.depth; ++i) model.add(nn::Residual(block(last, last, 7, 1)));
  return images(model, last, 64);
}

Problem unet(const Size& size) {
  const auto block = [&](std::int64_t in, std::int64_t out) {
    Sequential layers;
    for (int i = 0; i < size.depth; ++i) {
      layers.add(
          nn::Conv2d(i == 0 ? in : out, out, 3, {.padding = 1, .padding_mode = PadMode::circular}));
      layers.add(nn::GroupNorm(8, out));
      layers.add(nn::GELU());
    }
    return layers;
  };
  const std::int64_t top = size.width;
  const Sequential bottom = skip({nn::AvgPool2d(2), block(2 * top, 4 * top),
                                  nn::Upsample(2, {.mode = Interpolation::linear})});
  const Sequential middle =
      skip({nn::MaxPool2d(2), block(top, 2 * top), bottom, block(6 * top, 2 * top),
            nn::ConvTranspose2d(2 * top, top, 2, {.stride = 2})});
  return regression(Sequential{block(4, top), middle, block(2 * top, top), nn::Conv2d(top, 4, 1)},
                    {4, 64, 64}, {4, 64, 64});
}

Problem volume(const Size& size) {
  Sequential model;
  for (int i = 0; i < size.depth; ++i) {
    model.add(Sequential{nn::Conv3d(i == 0 ? 2 : size.width, size.width, 3, {.padding = 1}),
                         nn::InstanceNorm(size.width), nn::LeakyReLU()});
  }
  model.add(nn::Conv3d(size.width, 2, 1));
  return regression(model, {2, 32, 32, 32}, {2, 32, 32, 32});
}

Problem profiles(const Size& size) {
  const auto conv = [&] { return nn::Conv1d(size.width, size.width, 3, {.padding = 1}); };
  Sequential model{nn::Conv1d(6, size.width, 1)};
  for (int i = 0; i < size.depth; ++i)
    model.add(nn::Residual{conv(), nn::ReLU(), nn::Dropout(0.175), conv()});
  model.add(nn::Conv1d(size.width, 10, 1));
  return regression(model, {6, 60}, {10, 60});
}

Problem lstm(const Size& size) {
  return regression(
      Sequential{nn::LSTM(32, size.width, {.num_layers = size.depth}), nn::Linear(size.width, 4)},
      {size.context, 32}, {size.context, 4});
}

Problem encoder(const Size& size) {
  Sequential model;
  for (int i = 0; i < size.depth; ++i)
    model.add(nn::TransformerEncoderLayer(size.width, size.heads, {4 * size.width}));
  return regression(model, {size.context, size.width}, {size.context, size.width});
}

}  // namespace bench
