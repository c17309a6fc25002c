#include <glia/detail/packing.hpp>

namespace glia::detail {

void Packed::put(const TensorMap& map) {
  put(map.size());
  for (const auto& [name, tensor] : map) {
    put(name.size());
    names += name;
    put(tensor);
  }
}

TensorMap Unpacker::take_map() {
  TensorMap map;
  for (auto left = take<std::size_t>(); left > 0; --left) {
    const auto name = std::string_view(packed_.names).substr(character_, take<std::size_t>());
    character_ += name.size();
    map.set(name, take<Tensor>());
  }
  return map;
}

}  // namespace glia::detail
