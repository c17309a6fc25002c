#pragma once

#include "core/kernel.hpp"

#include <bit>
#include <concepts>
#include <string>
#include <vector>

// The host's picture of the structs in kernels/.
namespace glia::cuda {

/// An address that is known only when the kernel runs.
struct Place {
  /// Besides the positions of a frame's operands.
  static constexpr int scratch = -1, fault = -2;

  std::byte* in(const ir::Frame& frame) const {
    return (buffer >= 0         ? frame.operands[buffer]
            : buffer == scratch ? frame.shared
                                : frame.local) +
           offset;
  }

  int buffer = scratch;
  std::int64_t offset = 0;
};

/// An operand, or a part of the scratch.
struct Array {
  Place first() const { return {base.buffer, base.offset + bytes_of(layout.offset, dtype)}; }
  const Shape& shape() const { return layout.shape; }
  Array viewed(Layout other) const { return {base, dtype, std::move(other)}; }

  Place base;
  DType dtype;
  Layout layout;
};

/// A kernel's operands.
struct Operands {
  explicit Operands(const ir::KernelSpec& spec);

  std::vector<Array> inputs, loads, outputs, stores;
};

/// A value of a struct, and the source that defines its type.
class Object {
 public:
  Object(std::string type, std::string definition)
      : type_(std::move(type)), source_(std::move(definition)) {}
  /// Of a struct in kernels/<file>.cuh, with these template arguments.
  static Object from(const char* file, const char* name,
                     std::initializer_list<std::string_view> arguments = {});

  /// Gives the next members their values. An array stands for a pointer to its first element.
  template <class... Members>
  Object with(const Members&... members) && {
    (add(members), ...);
    return std::move(*this);
  }
  void add(std::integral auto number) { words_.push_back(number); }
  void add(double number) { words_.push_back(std::bit_cast<std::int64_t>(number)); }
  void add(const Place& place);
  void add(const Array& array) { add(array.first()); }
  void add(const Object& member);

  const std::string& type() const { return type_; }
  const std::string& source() const { return source_; }
  std::size_t bytes() const { return words_.size() * sizeof(std::int64_t); }
  /// Writes it as the kernel takes it.
  void lay_out(const ir::Frame& frame, std::vector<std::int64_t>& words) const;

 private:
  std::string type_;
  std::string source_;
  std::vector<std::int64_t> words_;
  /// The positions of the words that are pointers.
  std::vector<std::pair<std::size_t, Place>> pointers_;
};

/// What the kernels call its elements.
std::string_view type_name(DType dtype);

/// Gives the element at a row-major position, by the cheapest means that the layout allows.
Object operand(const Array& array);
/// The least `batch_rank` of `matrices`, but 2 or more, so that few kernels serve most layouts.
std::size_t batch_rank_of(const Array& array);
/// For [batch..., rows, columns].
Object matrices(const Array& array, std::size_t batch_rank);

}  // namespace glia::cuda
