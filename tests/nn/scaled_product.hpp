#pragma once

#include <glia/custom.hpp>

namespace glia::test {

/// `scale * a * b`, as a user would write it.
class ScaledProduct : public ElementwiseOperator {
 public:
  explicit ScaledProduct(double scale) : scale_(scale) {}

  static void register_type() {
    ElementwiseOperator::register_type("scaled_product", [](std::span<const double> settings) {
      return std::make_unique<ScaledProduct>(settings[0]);
    });
  }

  std::string name() const override { return "scaled_product"; }
  std::vector<double> settings() const override { return {scale_}; }
  std::vector<DType> output_dtypes(std::span<const DType> in) const override { return {in[0]}; }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<ScaledProduct>(*this);
  }

  void forward(InputSpans in, OutputSpans out) const override { multiply(in, 0, in, 1, out, 0); }

  void backward(InputSpans in, InputSpans from, OutputSpans to) const override {
    multiply(from, 0, in, 1, to, 0);
    multiply(from, 0, in, 0, to, 1);
  }

 private:
  void multiply(InputSpans a, int i, InputSpans b, int j, OutputSpans out, int k) const {
    const auto loop = [&]<class T>(T scale) {
      for (std::size_t n = 0; n < out.length(); ++n) {
        out.get<T>(k)[n] = scale * a.get<T>(i)[n] * b.get<T>(j)[n];
      }
    };
    out.dtype(k) == DType::float64 ? loop(scale_) : loop(static_cast<float>(scale_));
  }

  double scale_;
};

}  // namespace glia::test
