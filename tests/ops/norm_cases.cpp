#include "ops/cases.hpp"

#include <cmath>
#include <numeric>

namespace glia::test {
namespace {

constexpr double eps = 0.01;

Array row_means(const Array& x) {
  return reference::reduce(x, {1}, [](const Numbers& row) {
    return std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
  });
}

Array normalized(const Arrays& x, bool centres) {
  const Array centred = reference::map({x[0], row_means(x[0])},
                                       [=](const Numbers& v) { return v[0] - centres * v[1]; });
  const Array variance =
      row_means(reference::map({centred}, [](const Numbers& v) { return v[0] * v[0]; }));
  return reference::map({centred, variance, x[1], x[2]}, [](const Numbers& v) {
    return v[0] / std::sqrt(v[1] + eps) * v[2] + v[3];
  });
}

}  // namespace

Cases norm_cases() {
  Cases rows;
  // The first and the last are too narrow and too wide for the kernel.
  for (const Shape& shape :
       {Shape{3, 5}, Shape{1, 16}, Shape{5, 27}, Shape{3, 64}, Shape{301, 45}, Shape{2, 4099}}) {
    const std::vector<Input> inputs{{shape, 3, 7}, {{shape[1]}}, {{shape[1]}}};
    // Over thousands of terms, rounding drowns a central difference.
    const int order = shape[1] < 1000 ? 2 : 0;
    rows.push_back({"layer_norm", inputs,
                    [](const Tensors& x) { return layer_norm(x[0], x[1], x[2], eps); },
                    [](const Arrays& x) { return normalized(x, true); }, order});
    rows.push_back({"rms_norm", inputs,
                    [](const Tensors& x) { return rms_norm(x[0], x[1], x[2], eps); },
                    [](const Arrays& x) { return normalized(x, false); }, order});
  }
  return rows;
}

}  // namespace glia::test
