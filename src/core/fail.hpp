#pragma once

#include <glia/device.hpp>
#include <glia/error.hpp>
#include <glia/tensor.hpp>

#include "core/private_api.hpp"

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace glia {

/// Throws `Kind` with a formatted message. Shapes, dtypes, devices and tensor types can be passed.
template <class Kind = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Kind(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// "'a', 'b', 'c'", cut short when there are many.
GLIA_PRIVATE_API std::string quoted_list(std::span<const std::string> names);

/// "did you mean 'relu'?" for the valid name that is nearest to `name`, or else all valid names
/// if even that one is far off.
GLIA_PRIVATE_API std::string suggest(std::string_view name, std::span<const std::string> valid);

struct FormatByToString {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace glia

template <>
struct fmt::formatter<glia::Shape> : glia::FormatByToString {};
template <>
struct fmt::formatter<glia::Axes> : glia::FormatByToString {};
template <>
struct fmt::formatter<glia::DType> : glia::FormatByToString {};
template <>
struct fmt::formatter<glia::Device> : glia::FormatByToString {};
template <>
struct fmt::formatter<glia::TensorType> : glia::FormatByToString {};
