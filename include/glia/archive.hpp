#pragma once

#include <glia/error.hpp>
#include <glia/ops/creation.hpp>
#include <glia/tensor_map.hpp>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// What a safetensors file holds: named tensors and named texts.
struct Archive {
  TensorMap tensors;
  std::vector<std::pair<std::string, std::string>> texts = {};

  /// Adds or replaces a tensor, a number or a vector of numbers.
  template <class T>
  void put(std::string_view name, const T& value) {
    if constexpr (std::is_convertible_v<T, Tensor>) {
      tensors.set(name, value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      tensors.set(name, scalar(static_cast<Stored<T>>(value), dtype_of<Stored<T>>()));
    } else {
      tensors.set(name, tensor(value));
    }
  }

  /// A tensor, a number, or a vector of all elements.
  template <class T>
  T get(std::string_view name) const {
    if constexpr (std::is_same_v<T, Tensor>) {
      return tensors[name];
    } else if constexpr (std::is_arithmetic_v<T>) {
      const auto stored = tensors[name].item<Stored<T>>();
      const auto value = static_cast<T>(stored);
      if (std::is_same_v<T, Stored<T>> || static_cast<Stored<T>>(value) == stored) return value;
      throw Error("Archive::get: '" + std::string(name) + "' does not fit the unsigned type");
    } else {
      return tensors[name].to_vector<typename T::value_type>();
    }
  }

  /// Names that start with "glia." are Glia's own.
  void set_text(std::string_view name, std::string text);
  /// Null if the name is absent.
  const std::string* find_text(std::string_view name) const;

 private:
  /// Counts, such as a `size_t`, have no dtype of their own.
  template <class T>
  using Stored = std::conditional_t<(std::is_unsigned_v<T> && sizeof(T) > 1), std::int64_t, T>;
};

/// Writes a safetensors file. Equal contents give equal bytes on any machine.
void save(const Archive& archive, const std::string& path);
void save(const TensorMap& tensors, const std::string& path);
/// Reads any safetensors file, unless a later Glia wrote it in a newer format.
Archive load_archive(const std::string& path);

}  // namespace glia

#pragma GCC visibility pop
