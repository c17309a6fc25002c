#include "cuda/arguments.hpp"

#include <algorithm>
#include <climits>

namespace glia::cuda {

std::optional<ColumnMajor> transposes_of(const Layout& matrices) {
  const std::size_t axis = matrices.shape.size() - 2;
  const Layout batch = coalesced({matrices.shape.range(0, axis), matrices.strides.range(0, axis)});
  if (batch.shape.size() > 1 || batch.strides[0] < 0) return {};
  for (const bool is_transposed : {false, true}) {
    const std::size_t along = axis + (is_transposed ? 0 : 1), across = 2 * axis + 1 - along;
    const std::int64_t rows = matrices.shape[along], columns = matrices.shape[across];
    // The stride of an axis with one entry means nothing.
    const std::int64_t leading = columns == 1 ? rows : matrices.strides[across];
    if ((rows == 1 || matrices.strides[along] == 1) && leading >= rows && leading <= INT_MAX) {
      return ColumnMajor{rows, columns, leading, batch.strides[0], is_transposed};
    }
  }
  return {};
}

GemmArguments gemm_arguments(const Layout& a, const Layout& b) {
  const std::size_t axis = a.shape.size() - 2;
  const std::int64_t rows = a.shape[axis], columns = b.shape.back();
  return {.first = transposes_of(b).value(),
          .second = transposes_of(a).value(),
          .result = {columns, rows, columns, rows * columns, false},
          .batch = static_cast<std::int32_t>(a.shape.range(0, axis).numel())};
}

std::optional<ConvolutionArguments> convolution_arguments(const ir::Windows& windows,
                                                          std::int64_t batch, std::int64_t channels,
                                                          std::int64_t outputs) {
  for (const std::int64_t count :
       {batch * windows.points() * channels, outputs * windows.taps() * channels,
        batch * windows.places() * outputs}) {
    if (count == 0 || count > INT_MAX) return {};
  }
  const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
  ConvolutionArguments result{.x = {narrow(batch), narrow(channels)},
                              .w = {narrow(outputs), narrow(channels)},
                              .y = {narrow(batch), narrow(outputs)}};
  std::vector<ir::Slide> axes = windows.axes;
  // cuDNN has nothing for one axis.
  if (axes.size() == 1) axes.insert(axes.begin(), {1, 1, 1, 1, 0, 1});
  for (const auto& [size, taps, stride, dilation, padding, places] : axes) {
    const std::int64_t reach = (taps - 1) * dilation;
    const std::int64_t room = size + 2 * padding - reach - 1;
    if (padding < 0 || room < 0 || room / stride + 1 != places) return {};
    if (std::max({room, stride, dilation}) > INT_MAX) return {};
    result.x.push_back(narrow(size));
    result.w.push_back(narrow(taps));
    result.y.push_back(narrow(places));
    result.padding.push_back(narrow(padding));
    result.strides.push_back(narrow(stride));
    result.dilations.push_back(narrow(dilation));
  }
  return result;
}

}  // namespace glia::cuda
