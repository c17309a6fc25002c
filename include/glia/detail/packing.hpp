#pragma once

#include <glia/tensor_map.hpp>

#include <bit>
#include <concepts>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {
struct ComplexTensor;
}

// How `Compiled` passes nested arguments and results as flat lists. Not part of the API.
namespace glia::detail {

template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};

template <class T>
concept IntegerOrEnum = std::integral<T> || std::is_enum_v<T>;

struct Packed {
  std::vector<Tensor> tensors;
  /// Container lengths, integer arguments, and the bits of real ones.
  std::vector<std::int64_t> integers;
  /// The names in each `TensorMap`, joined; their lengths are among the integers.
  std::string names;

  void put(const Tensor& tensor) { tensors.push_back(tensor); }
  void put(const TensorMap& map);

  template <std::same_as<ComplexTensor> T>
  void put(const T& pair) {
    tensors.insert(tensors.end(), {pair.real, pair.imag});
  }

  template <IntegerOrEnum T>
  void put(T value) {
    integers.push_back(static_cast<std::int64_t>(value));
  }

  template <std::floating_point T>
  void put(T value) {
    put(std::bit_cast<std::int64_t>(double{value}));
  }

  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }

  template <TupleLike T>
  void put(const T& items) {
    std::apply([&](const auto&... item) { (this->put(item), ...); }, items);
  }
};

/// Takes values back out of a `Packed` in the order in which they were put.
class Unpacker {
 public:
  explicit Unpacker(const Packed& packed) : packed_(packed) {}

  template <class T>
  T take() {
    if constexpr (std::is_same_v<T, Tensor>) {
      return packed_.tensors[tensor_++];
    } else if constexpr (std::is_same_v<T, TensorMap>) {
      return take_map();
    } else if constexpr (std::is_same_v<T, ComplexTensor>) {
      return T{take<Tensor>(), take<Tensor>()};
    } else if constexpr (IntegerOrEnum<T>) {
      return static_cast<T>(packed_.integers[integer_++]);
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(std::bit_cast<double>(take<std::int64_t>()));
    } else if constexpr (TupleLike<T>) {
      return take_tuple<T>(std::make_index_sequence<std::tuple_size_v<T>>());
    } else {
      static_assert(std::is_same_v<T, std::vector<typename T::value_type>>,
                    "compile: pass tensors, TensorMaps, numbers, and vectors or tuples of them");
      T items(take<std::size_t>());
      for (auto&& item : items) item = take<typename T::value_type>();
      return items;
    }
  }

 private:
  TensorMap take_map();

  template <class T, std::size_t... Index>
  T take_tuple(std::index_sequence<Index...> /*indices*/) {
    return T{take<std::tuple_element_t<Index, T>>()...};
  }

  const Packed& packed_;
  std::size_t tensor_ = 0;
  std::size_t integer_ = 0;
  std::size_t character_ = 0;
};

}  // namespace glia::detail

#pragma GCC visibility pop
