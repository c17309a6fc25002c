#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace glia {

/// Where a tensor lives and its operations run.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  friend bool operator==(const Device&, const Device&) = default;

  Kind kind = Kind::cpu;
  int index = 0;
};

/// "cpu" or "cuda:0".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);
/// Takes "cpu", "cuda" or "cuda:N"; throws `InputError` on anything else.
Device parse_device(std::string_view name);

/// The GPUs that this process can see: 0 without a driver, or in a build without CUDA.
int cuda_device_count();

}  // namespace glia

#pragma GCC visibility pop
