#include <glia/device.hpp>

#include "core/fail.hpp"

#include <charconv>
#include <ostream>

namespace glia {

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

Device parse_device(std::string_view name) {
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return Device::cuda();
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    const char* last = name.data() + name.size();
    int index = -1;
    if (std::from_chars(name.data() + prefix.size(), last, index).ptr == last && index >= 0) {
      return Device::cuda(index);
    }
  }
  fail<InputError>("unknown device '{}'; use 'cpu', 'cuda' or 'cuda:N'", name);
}

}  // namespace glia
