#pragma once

#include "cpu/kernels.hpp"

#include <optional>
#include <vector>

namespace glia::cpu {

/// The attributes of `pack`. Its input is the right side of a product, as [taps, depth of a tap,
/// columns], with any strides.
struct Packing {
  Precision precision;
  /// Whether the nine taps become the 16 terms of Winograd's method.
  bool is_winograd;
  /// Another instruction set has other panels.
  std::int64_t panel_columns;

  friend bool operator==(const Packing&, const Packing&) = default;
};

/// A matrix counts as one tap.
ir::Operation pack_operation(Access weights, Precision precision, bool is_winograd = false);

// What `Backend::packing_for` gives for each product.
std::optional<ir::Operation> packing_for_matmul(const KernelSpec& spec);
ir::Operation packing_for_windows(const ir::Operation& convolution);

/// Writes a whole right side as blocks of its depth, each of which is a row of panels.
template <class T>
class Packer {
 public:
  explicit Packer(const ir::Operation& pack);

  std::int64_t panels() const { return panels_; }
  std::int64_t block_depth() const { return block_depth_; }
  std::int64_t bytes() const { return depth_ * panels_ * products_.panel_columns * sizeof(T); }
  std::int64_t local_bytes() const;
  /// `from` is the buffer of the weights.
  void pack(std::byte* to, std::byte* from, Range panels, std::byte* local) const;

  /// The block that starts at `k`, from a column on.
  Panels<T> at(std::byte* packed, std::int64_t k, std::int64_t column) const;
  /// For `rows` that work through that block, and then through the rest of the depth and the next
  /// `columns`.
  Ahead after(std::byte* packed, std::int64_t k, Range columns, std::int64_t rows) const;

 private:
  void pack_panel(T* to, Matrix<const T> first_tap, Range depth, std::int64_t width) const;

  Layout weights_;
  bool is_winograd_;
  Products<T> products_;
  std::int64_t panels_, depth_, block_depth_;
  typename WinogradTransforms<T>::Transform transform_ = winograd_transforms_for<T>().of_weights;
  /// Where each row of a panel starts, for that transform.
  std::vector<std::int64_t> rows_;
};

}  // namespace glia::cpu
