#pragma once

#include "onnx/file.hpp"

// ONNX does not say which of its tensors were trained. Some exporters leave traces of that.
namespace glia::onnx {

/// What an initializer was before it was exported.
struct Origin {
  enum class Role : std::uint8_t { unknown, parameter, buffer, constant };

  Role role = Role::unknown;
  /// That of its cell.
  std::string name;
  /// Whether the exporter merged it with other tensors, so that it would learn something else.
  bool is_merged = false;
};

/// Whether an exporter made the name up.
bool is_made_up(std::string_view name);

/// PyTorch's older exporter stores equal tensors once, and makes the others with "Identity" nodes.
/// This gives each an initializer of its own again.
void separate_equal_weights(File& file);

/// One for each initializer.
std::vector<Origin> origins_of(const File& file);

}  // namespace glia::onnx
