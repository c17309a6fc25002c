#pragma once

#include <glia/nn/functions.hpp>
#include <glia/nn/module.hpp>
#include <glia/ops/spatial.hpp>

#pragma GCC visibility push(default)

// These take [batch, channels, space...]. An option has a value per spatial axis, or one for all.
namespace glia::nn {

struct ConvLayerOptions {
  Axes stride = 1;
  Axes padding = 0;
  /// For transposed convolutions only.
  Axes output_padding = 0;
  Axes dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  /// These two are for plain convolutions only. `same` gives ceil(size / stride) points.
  bool same = false;
  PadMode padding_mode = PadMode::constant;
};

class Convolution : public Layer<Convolution> {
 public:
  /// [out, in / groups, kernel...]; transposed, [in, out / groups, kernel...].
  Parameter weight;
  Parameter bias;

 protected:
  Convolution(int dimensions, bool transposed, std::int64_t in, std::int64_t out,
              const Axes& kernel_size, const ConvLayerOptions& options);

  Tensor forward(const Tensor& x) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  bool transposed_;
  ConvLayerOptions options_;
};

template <int Dimensions, bool Transposed>
struct ConvolutionOf : Layer<ConvolutionOf<Dimensions, Transposed>, Convolution> {
  static_assert(Dimensions >= 1 && Dimensions <= 3);
  ConvolutionOf(std::int64_t in, std::int64_t out, const Axes& kernel_size,
                const ConvLayerOptions& options = {})
      : ConvolutionOf::Layer(Dimensions, Transposed, in, out, kernel_size, options) {}
};
using Conv1d = ConvolutionOf<1, false>;
using Conv2d = ConvolutionOf<2, false>;
using Conv3d = ConvolutionOf<3, false>;
using ConvTranspose1d = ConvolutionOf<1, true>;
using ConvTranspose2d = ConvolutionOf<2, true>;
using ConvTranspose3d = ConvolutionOf<3, true>;

struct Pool : Layer<Pool, Lambda> {
  enum class Kind : std::uint8_t { max, average };

 protected:
  Pool(int dimensions, Kind kind, const Axes& kernel_size, const PoolOptions& options);
  void declare(Traits& traits) const override;

 private:
  int dimensions_;
};

template <int Dimensions, Pool::Kind Which>
struct PoolOf : Layer<PoolOf<Dimensions, Which>, Pool> {
  static_assert(Dimensions >= 1 && Dimensions <= 3);
  explicit PoolOf(const Axes& kernel_size, const PoolOptions& options = {})
      : PoolOf::Layer(Dimensions, Which, kernel_size, options) {}
};
using MaxPool1d = PoolOf<1, Pool::Kind::max>;
using MaxPool2d = PoolOf<2, Pool::Kind::max>;
using MaxPool3d = PoolOf<3, Pool::Kind::max>;
using AvgPool1d = PoolOf<1, Pool::Kind::average>;
using AvgPool2d = PoolOf<2, Pool::Kind::average>;
using AvgPool3d = PoolOf<3, Pool::Kind::average>;

/// Enlarges space by whole factors.
struct Upsample : Layer<Upsample, Lambda> {
  explicit Upsample(const Axes& scale_factor, const InterpolateOptions& options = {});
};

}  // namespace glia::nn

#pragma GCC visibility pop
