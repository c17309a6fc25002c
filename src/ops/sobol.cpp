#include <glia/ops/creation.hpp>

#include "ir/checks.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace glia {
namespace {

/// What generates one coordinate.
struct SobolSeed {
  /// The coefficients of a primitive polynomial modulo 2, as bits.
  std::uint16_t polynomial;
  /// As many direction numbers as its degree.
  std::array<std::uint16_t, 9> initial;
};

/// From the second coordinate on. These are the numbers that Stephen Joe and Frances Kuo found
/// ("new-joe-kuo-6.21201", 2008), which SciPy and PyTorch use too.
constexpr std::array<SobolSeed, 63> sobol_seeds{{{3, {1}},
                                                 {7, {1, 3}},
                                                 {11, {1, 3, 1}},
                                                 {13, {1, 1, 1}},
                                                 {19, {1, 1, 3, 3}},
                                                 {25, {1, 3, 5, 13}},
                                                 {37, {1, 1, 5, 5, 17}},
                                                 {41, {1, 1, 5, 5, 5}},
                                                 {47, {1, 1, 7, 11, 19}},
                                                 {55, {1, 1, 5, 1, 1}},
                                                 {59, {1, 1, 1, 3, 11}},
                                                 {61, {1, 3, 5, 5, 31}},
                                                 {67, {1, 3, 3, 9, 7, 49}},
                                                 {91, {1, 1, 1, 15, 21, 21}},
                                                 {97, {1, 3, 1, 13, 27, 49}},
                                                 {103, {1, 1, 1, 15, 7, 5}},
                                                 {109, {1, 3, 1, 15, 13, 25}},
                                                 {115, {1, 1, 5, 5, 19, 61}},
                                                 {131, {1, 3, 7, 11, 23, 15, 103}},
                                                 {137, {1, 3, 7, 13, 13, 15, 69}},
                                                 {143, {1, 1, 3, 13, 7, 35, 63}},
                                                 {145, {1, 3, 5, 9, 1, 25, 53}},
                                                 {157, {1, 3, 1, 13, 9, 35, 107}},
                                                 {167, {1, 3, 1, 5, 27, 61, 31}},
                                                 {171, {1, 1, 5, 11, 19, 41, 61}},
                                                 {185, {1, 3, 5, 3, 3, 13, 69}},
                                                 {191, {1, 1, 7, 13, 1, 19, 1}},
                                                 {193, {1, 3, 7, 5, 13, 19, 59}},
                                                 {203, {1, 1, 3, 9, 25, 29, 41}},
                                                 {211, {1, 3, 5, 13, 23, 1, 55}},
                                                 {213, {1, 3, 7, 3, 13, 59, 17}},
                                                 {229, {1, 3, 1, 3, 5, 53, 69}},
                                                 {239, {1, 1, 5, 5, 23, 33, 13}},
                                                 {241, {1, 1, 7, 7, 1, 61, 123}},
                                                 {247, {1, 1, 7, 9, 13, 61, 49}},
                                                 {253, {1, 3, 3, 5, 3, 55, 33}},
                                                 {285, {1, 3, 1, 15, 31, 13, 49, 245}},
                                                 {299, {1, 3, 5, 15, 31, 59, 63, 97}},
                                                 {301, {1, 3, 1, 11, 11, 11, 77, 249}},
                                                 {333, {1, 3, 1, 11, 27, 43, 71, 9}},
                                                 {351, {1, 1, 7, 15, 21, 11, 81, 45}},
                                                 {355, {1, 3, 7, 3, 25, 31, 65, 79}},
                                                 {357, {1, 3, 1, 1, 19, 11, 3, 205}},
                                                 {361, {1, 1, 5, 9, 19, 21, 29, 157}},
                                                 {369, {1, 3, 7, 11, 1, 33, 89, 185}},
                                                 {391, {1, 3, 3, 3, 15, 9, 79, 71}},
                                                 {397, {1, 3, 7, 11, 15, 39, 119, 27}},
                                                 {425, {1, 1, 3, 1, 11, 31, 97, 225}},
                                                 {451, {1, 1, 1, 3, 23, 43, 57, 177}},
                                                 {463, {1, 3, 7, 7, 17, 17, 37, 71}},
                                                 {487, {1, 3, 1, 5, 27, 63, 123, 213}},
                                                 {501, {1, 1, 3, 5, 11, 43, 53, 133}},
                                                 {529, {1, 3, 5, 5, 29, 17, 47, 173, 479}},
                                                 {539, {1, 3, 3, 11, 3, 1, 109, 9, 69}},
                                                 {545, {1, 1, 1, 5, 17, 39, 23, 5, 343}},
                                                 {557, {1, 3, 1, 5, 25, 15, 31, 103, 499}},
                                                 {563, {1, 1, 1, 11, 11, 17, 63, 105, 183}},
                                                 {601, {1, 1, 5, 11, 9, 29, 97, 231, 363}},
                                                 {607, {1, 1, 5, 15, 19, 45, 41, 7, 383}},
                                                 {617, {1, 3, 7, 7, 31, 19, 83, 137, 221}},
                                                 {623, {1, 1, 1, 3, 23, 15, 111, 223, 83}},
                                                 {631, {1, 1, 5, 13, 31, 15, 55, 25, 161}},
                                                 {637, {1, 1, 3, 13, 25, 47, 39, 87, 257}}}};

/// As many as float64 holds.
constexpr int sobol_bits = 53;
using SobolDirections = std::array<std::uint64_t, sobol_bits>;

/// What each bit of a point's number flips in one of its coordinates.
SobolDirections sobol_directions(std::int64_t coordinate) {
  SobolDirections directions{};
  for (int bit = 0; bit < sobol_bits; ++bit) directions[bit] = 1ULL << (sobol_bits - 1 - bit);
  if (coordinate == 0) return directions;
  const auto& [polynomial, initial] = sobol_seeds[coordinate - 1];
  const int degree = static_cast<int>(std::bit_width(polynomial)) - 1;
  for (int bit = 0; bit < degree; ++bit) directions[bit] *= initial[bit];
  for (int bit = degree; bit < sobol_bits; ++bit) {
    directions[bit] = directions[bit - degree] >> degree;
    for (int back = 1; back <= degree; ++back) {
      if ((polynomial >> (degree - back) & 1) != 0) directions[bit] ^= directions[bit - back];
    }
  }
  return directions;
}

}  // namespace

Tensor sobol(std::int64_t count, std::int64_t dimensions, std::int64_t first, DType dtype,
             Device device) {
  ir::check_shape("sobol", {count, dimensions});
  if (!is_floating(dtype)) fail("sobol: needs a floating-point dtype, not {}", dtype);
  if (dimensions > std::ssize(sobol_seeds) + 1)
    fail("sobol: has up to {} dimensions, not {}", sobol_seeds.size() + 1, dimensions);
  if (first < 0 || first >= (1LL << sobol_bits) - count)
    fail("sobol: {} points from number {} on are not between 0 and 2^53", count, first);
  // Rounding to the nearest would turn some coordinates into 1.
  const int digits = dtype == DType::float64 ? sobol_bits : dtype == DType::float32 ? 24 : 8;
  const double unit = std::ldexp(1.0, -digits);
  std::vector<double> points(count * dimensions);
  for (std::int64_t coordinate = 0; coordinate < dimensions; ++coordinate) {
    const SobolDirections directions = sobol_directions(coordinate);
    // In the order of Gray's code, where each point differs from the last by one direction.
    std::uint64_t value = 0;
    for (std::uint64_t code = first ^ (first >> 1); code != 0; code &= code - 1)
      value ^= directions[std::countr_zero(code)];
    for (std::int64_t i = 0; i < count; ++i) {
      points[i * dimensions + coordinate] =
          static_cast<double>(value >> (sobol_bits - digits)) * unit;
      value ^= directions[std::countr_one<std::uint64_t>(first + i)];
    }
  }
  return tensor(points, {count, dimensions}).to(dtype).to(device);
}

}  // namespace glia
