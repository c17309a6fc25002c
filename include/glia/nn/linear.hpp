#pragma once

#include <glia/nn/module.hpp>

#include <optional>

#pragma GCC visibility push(default)

namespace glia::nn {

struct LinearOptions {
  bool bias = true;
  /// The axis that is mapped.
  std::int64_t dim = -1;
};

class Linear : public Layer<Linear> {
 public:
  Linear(std::int64_t in, std::int64_t out, const LinearOptions& options = {});

  /// [out, in]
  Parameter weight;
  Parameter bias;

 protected:
  Tensor forward(const Tensor& x) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  std::int64_t dim_;
};

struct ScaleShiftOptions {
  bool scale = true;
  bool shift = true;
  std::int64_t dim = -1;
};

/// `x * weight + bias` with an entry per index of one axis. It starts as the identity.
class ScaleShift : public Layer<ScaleShift> {
 public:
  explicit ScaleShift(std::int64_t size, const ScaleShiftOptions& options = {});

  Parameter weight;
  Parameter bias;

 protected:
  Tensor forward(const Tensor& x) const override;
  void members(Members& members) override;

 private:
  std::int64_t size_;
  std::int64_t dim_;
};

struct EmbeddingOptions {
  /// A row that starts as zeros and gets no gradient.
  std::optional<std::int64_t> padding_idx = {};
};

/// Integer indices of any shape to rows of `weight`.
class Embedding : public Layer<Embedding> {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t out, const EmbeddingOptions& options = {});

  /// [num_embeddings, out]
  Parameter weight;

 protected:
  Tensor forward(const Tensor& indices) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  std::optional<std::int64_t> padding_idx_;
};

/// `dropout` in training mode, and the identity otherwise.
class Dropout : public Layer<Dropout> {
 public:
  explicit Dropout(double p = 0.5);

 protected:
  Tensor forward(const Tensor& x) const override;
  void declare(Traits& traits) const override;

 private:
  double p_;
};

}  // namespace glia::nn

#pragma GCC visibility pop
