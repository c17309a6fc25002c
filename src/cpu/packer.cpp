#include "cpu/packer.hpp"

#include "core/elements.hpp"
#include "cpu/blocking.hpp"

namespace glia::cpu {

template <class T>
Packer<T>::Packer(const ir::Operation& pack)
    : weights_(pack.inputs[0].layout),
      is_winograd_(pack.attributes.as<Packing>().is_winograd),
      products_(products_for<T>(pack.attributes.as<Packing>().precision)),
      panels_(ceil_divide(weights_.shape[2], products_.panel_columns)),
      depth_(weights_.shape[1] * (is_winograd_ ? WinogradTransforms<T>::terms : weights_.shape[0])),
      block_depth_(is_winograd_ ? weights_.shape[1] : depth_of_blocks(depth_)) {
  for (std::int64_t k = 0; is_winograd_ && k < block_depth_; ++k)
    rows_.push_back(k * products_.panel_columns);
}

template <class T>
std::int64_t Packer<T>::local_bytes() const {
  return is_winograd_ ? 9 * block_depth_ * products_.panel_columns * sizeof(T) : 0;
}

template <class T>
Panels<T> Packer<T>::at(std::byte* packed, std::int64_t k, std::int64_t column) const {
  const std::int64_t depth = std::min(block_depth_, depth_ - k);
  T* const block = reinterpret_cast<T*>(packed) + k * panels_ * products_.panel_columns;
  return products_.packed_at(block + column * depth, depth);
}

template <class T>
Ahead Packer<T>::after(std::byte* packed, std::int64_t k, Range columns, std::int64_t rows) const {
  const bool is_last = k + block_depth_ >= depth_;
  if (is_last && columns.end >= weights_.shape[2]) return {};
  const Panels<T> next =
      is_last ? at(packed, 0, columns.end) : at(packed, k + block_depth_, columns.begin);
  return {
      reinterpret_cast<const std::byte*>(next.data),
      ceil_divide(products_.panel_columns * sizeof(T), ceil_divide(rows, products_.strip_rows))};
}

template <class T>
void Packer<T>::pack_panel(T* to, Matrix<const T> first_tap, Range depth,
                           std::int64_t width) const {
  const std::int64_t length = weights_.shape[1];
  for (std::int64_t k = depth.begin, count = 0; k < depth.end; k += count) {
    count = std::min(length - k % length, depth.end - k);
    Matrix<const T> tap = first_tap.from(k % length, 0);
    tap.data += k / length * weights_.strides[0];
    products_.pack(products_.packed_at(to + (k - depth.begin) * products_.panel_columns, count),
                   tap, count, width);
  }
}

template <class T>
void Packer<T>::pack(std::byte* to, std::byte* from, Range panels, std::byte* local) const {
  const std::int64_t panel_columns = products_.panel_columns;
  const Matrix<const T> all{reinterpret_cast<T*>(from) + weights_.offset, weights_.strides[1],
                            weights_.strides[2]};
  for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const std::int64_t column = panel * panel_columns;
    const std::int64_t width = std::min(panel_columns, weights_.shape[2] - column);
    if (is_winograd_) {
      T* const taps = reinterpret_cast<T*>(local);
      const std::int64_t tap = block_depth_ * panel_columns;
      pack_panel(taps, all.from(0, column), {0, 9 * block_depth_}, width);
      transform_({taps, rows_.data(), 3 * tap, tap},
                 {{at(to, 0, column).data, panel_columns}, panels_ * tap}, block_depth_, width);
      continue;
    }
    for (std::int64_t k = 0; k < depth_; k += block_depth_) {
      const Range depth{k, std::min(k + block_depth_, depth_)};
      pack_panel(at(to, k, column).data, all.from(0, column), depth, width);
      if (products_.narrow != nullptr) products_.narrow(at(to, k, column), depth.size(), width);
    }
  }
}

template class Packer<float>;
template class Packer<double>;

ir::Operation pack_operation(Access weights, Precision precision, bool is_winograd) {
  if (weights.layout.shape.size() == 2) {
    weights.layout.shape.insert(0, 1);
    weights.layout.strides.insert(0, 0);
  }
  const auto describe = [&]<class T>(T) {
    const Packing packing{precision, is_winograd, products_for<T>().panel_columns};
    ir::Operation pack{ir::Op::pack, ir::Attributes::of(packing), {weights}};
    pack.outputs.push_back({DType::uint8, dense({Packer<T>(pack).bytes()})});
    return pack;
  };
  return weights.dtype == DType::float32 ? describe(float{}) : describe(double{});
}

std::unique_ptr<Kernel> prepare_pack(const KernelSpec& spec) {
  return with_real_type(spec.head.inputs[0].dtype, [&]<class T>(T) {
    const Packer<T> packer(spec.head);
    auto kernel =
        kernel_over(packer.panels(), parts_for(spec, packer.bytes()),
                    [packer](Range panels, const Frame& frame) {
                      packer.pack(frame.operands[1], frame.operands[0], panels, frame.local);
                    });
    kernel->local_bytes = packer.local_bytes();
    return kernel;
  });
}

}  // namespace glia::cpu
