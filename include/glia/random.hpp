#pragma once

#include <glia/cell.hpp>
#include <glia/tensor.hpp>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace glia {

/// A stream of random numbers (Philox). Copies share the stream. Its state is a cell, so a compiled
/// function draws new numbers on each call. Draws do not depend on the thread count, and
/// threads that share a generator take turns.
class Generator {
 public:
  explicit Generator(std::uint64_t seed = 0);

  /// Restarts the stream.
  void seed(std::uint64_t seed) const;
  /// Save and assign this to repeat the draws.
  const Buffer& state() const { return state_; }

  /// In [0, 1).
  Tensor uniform(const Shape& shape, DType dtype = DType::float32) const;
  /// Mean 0, deviation 1.
  Tensor normal(const Shape& shape, DType dtype = DType::float32) const;
  /// int64 in [low, high).
  Tensor integers(std::int64_t low, std::int64_t high, const Shape& shape) const;
  /// 0 to `size` - 1 in random order.
  Tensor permutation(std::int64_t size) const;
  /// `count` indices into the last axis, drawn in proportion to `weights`. A count above 1 must
  /// say whether an index may be drawn again.
  Tensor multinomial(const Tensor& weights, std::int64_t count = 1,
                     std::optional<bool> replacement = {}) const;

  // Initial weights of shape [out, in, kernel...]. A ReLU's gain is the square root of 2.
  Tensor glorot_uniform(const Shape& shape, double gain = 1, DType dtype = DType::float32) const;
  Tensor glorot_normal(const Shape& shape, double gain = 1, DType dtype = DType::float32) const;
  Tensor kaiming_uniform(const Shape& shape, double gain = relu_gain,
                         DType dtype = DType::float32) const;
  Tensor kaiming_normal(const Shape& shape, double gain = relu_gain,
                        DType dtype = DType::float32) const;

  static constexpr double relu_gain = 1.4142135623730951;

 private:
  Buffer state_;
};

/// The stream behind the functions below, dropout and new modules' weights.
const Generator& default_generator();
void manual_seed(std::uint64_t seed);

/// Makes a generator the default one on this thread while it lives.
class GeneratorScope {
 public:
  explicit GeneratorScope(const Generator& generator);
  ~GeneratorScope();
  GeneratorScope(const GeneratorScope&) = delete;
  GeneratorScope& operator=(const GeneratorScope&) = delete;

 private:
  std::shared_ptr<const Generator> outer_;
};

Tensor rand(const Shape& shape, DType dtype = DType::float32);
Tensor randn(const Shape& shape, DType dtype = DType::float32);
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape);
Tensor randperm(std::int64_t size);
Tensor multinomial(const Tensor& weights, std::int64_t count = 1,
                   std::optional<bool> replacement = {});

/// Zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p = 0.5);

}  // namespace glia

#pragma GCC visibility pop
