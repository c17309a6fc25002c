#include <glia/fft.hpp>
#include <glia/models.hpp>
#include <glia/ops.hpp>

#include "reference/models.hpp"

namespace glia::test {
namespace {

using Z = const ComplexTensor&;

Tensor as_stored(const Tensor& x) { return x; }
Tensor as_stored(Z z) { return to_interleaved(z); }

/// A function of complex tensors, as one of their parts.
template <class Lambda>
Function on_parts(Lambda /*lambda*/) {
  if constexpr (std::is_invocable_v<Lambda, Z>) {
    return [](X a, X b) { return as_stored(Lambda()({a, b})); };
  } else {
    return [](X a, X b, X c, X d) { return as_stored(Lambda()({a, b}, {c, d})); };
  }
}

ComplexTensor times_frequencies(Z a) {
  const auto [shape, dtype, device] = a.real.type();
  return a * fft::fftfreq(4, 0.5, dtype, device) + fft::rfftfreq(7, 1, dtype, device);
}

const FunctionTable fourier_functions = {
    {"arithmetic", on_parts([](Z a, Z b) {
       return (a * b - conj(a)) / (b + std::complex(0.0, 2.0)) + a.real / b;
     })},
    {"polar", on_parts([](Z a) { return polar(sqrt(abs(a)), angle(a) / 2) + exp(a); })},
    {"matmul", on_parts([](Z a, Z b) { return sum(matmul(a, b), 0); })},
    {"fft", on_parts([](Z a) { return fft::fft(a); })},
    {"ifft", on_parts([](Z a) {
       return fft::ifft(a, {7, 0, fft::Norm::forward});
     })},
    {"irfft", on_parts([](Z a) { return fft::irfft(a); })},
    {"irfft.odd",
     on_parts([](Z a) { return fft::irfft(a, {.length = 5, .norm = fft::Norm::ortho}); })},
    {"fftn", on_parts([](Z a) {
       return fft::fftn(a, {.lengths = {2, 5}, .norm = fft::Norm::forward});
     })},
    {"ifft2", on_parts([](Z a) { return fft::ifft2(a); })},
    {"irfftn", on_parts([](Z a) {
       return fft::irfftn(a, {{3, -1, 5}, {2, 0, 1}});
     })},
    {"shifts", on_parts([](Z a) { return fft::fftshift(a) * fft::ifftshift(a, 1); })},
    {"frequencies", on_parts([](Z a) { return times_frequencies(a); })},
    {"fft.real", [](X x) { return as_stored(fft::fft(x)); }},
    {"rfft",
     [](X x) {
       return as_stored(fft::rfft(x, {4, 0, fft::Norm::ortho}));
     }},
    {"rfftn", [](X x) { return as_stored(fft::rfftn(x)); }},
};

void check_spectral_conv(const Stored& stored, Execution execution) {
  const nn::Module layer = with_state(nn::SpectralConv(2, 1, {3, 2}, {.bias = false}), stored);
  check_derivatives(
      stored, execution, [&](const Tensors& x) { return layer.call(x); }, layer.named_parameters());
}

const bool has_fourier = [] {
  std::vector<Check> checks{{"spectral_conv", check_spectral_conv}};
  for (const FunctionCase& entry : fourier_functions)
    checks.push_back({entry.name, std::bind_front(check_function, entry)});
  return register_checks("fourier", checks);
}();

}  // namespace
}  // namespace glia::test
