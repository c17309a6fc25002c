#pragma once

// What CUDA C++ has built in, for the host's compiler. Kernels include nothing else of the host's.
// NOLINTBEGIN
#ifdef GLIA_EMULATED_KERNEL
#define __device__
#define __host__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
// Blocks run one after another.
#define __shared__ static
#endif

namespace emulator {

struct Coordinate {
  unsigned x;
};

/// Gives each lane the word of the one whose number differs by these bits.
unsigned long long swap_in_warp(unsigned long long word, int distance);
double inverse_erf(double y);

template <class First, class Second>
void call_kernel(void (*kernel)(First, Second), void** arguments) {
  kernel(*static_cast<First*>(arguments[0]), *static_cast<Second*>(arguments[1]));
}

}  // namespace emulator

extern emulator::Coordinate threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

#ifdef GLIA_EMULATED_KERNEL
template <class T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int distance) {
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  word = emulator::swap_in_warp(word, distance);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

inline unsigned long long atomicMax(unsigned long long* place, unsigned long long value) {
  const unsigned long long old = *place;
  if (value > old) *place = value;
  return old;
}

inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

#define GLIA_UNARY(name)                                        \
  inline float name(float a) { return __builtin_##name##f(a); } \
  inline double name(double a) { return __builtin_##name(a); }
#define GLIA_BINARY(name)                                                   \
  inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
  inline double name(double a, double b) { return __builtin_##name(a, b); }
// clang-format off
GLIA_UNARY(fabs) GLIA_UNARY(rint) GLIA_UNARY(ceil) GLIA_UNARY(floor) GLIA_UNARY(sqrt)
GLIA_UNARY(exp) GLIA_UNARY(expm1) GLIA_UNARY(log) GLIA_UNARY(log1p) GLIA_UNARY(erf)
GLIA_UNARY(sin) GLIA_UNARY(cos) GLIA_UNARY(tan) GLIA_UNARY(asin) GLIA_UNARY(acos) GLIA_UNARY(atan)
GLIA_UNARY(sinh) GLIA_UNARY(cosh) GLIA_UNARY(tanh) GLIA_UNARY(asinh) GLIA_UNARY(acosh)
GLIA_UNARY(atanh) GLIA_BINARY(pow) GLIA_BINARY(fmod)
inline double erfinv(double a) { return emulator::inverse_erf(a); }
// clang-format on
inline float erfinv(float a) { return emulator::inverse_erf(a); }
inline double normcdf(double a) { return __builtin_erfc(a * -0.7071067811865476) / 2; }
inline float normcdf(float a) { return normcdf(double{a}); }
#endif
// NOLINTEND
