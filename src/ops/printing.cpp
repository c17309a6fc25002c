#include <glia/autodiff.hpp>
#include <glia/tensor.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"

#include <algorithm>
#include <ostream>

namespace glia {
namespace {

/// Larger tensors show only the ends of each axis.
constexpr std::int64_t most_in_full = 1000;
constexpr std::int64_t end_entries = 3;

std::string element_text(const Tensor& element) {
  if (element.dtype() == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (is_integer(element.dtype())) return std::to_string(element.item<std::int64_t>());
  return fmt::format("{:.6g}", element.item<double>());
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : shortens_(tensor.numel() > most_in_full) {
    text(tensor, 0);  // Finds the width.
  }

  std::string text(const Tensor& part, std::size_t depth) {
    if (part.rank() == 0) {
      const std::string element = element_text(part);
      width_ = std::max(width_, element.size());
      return fmt::format("{:>{}}", element, width_);
    }
    const std::string separator =
        part.rank() == 1 ? ", " : ',' + std::string(part.rank() - 1, '\n').append(depth + 1, ' ');
    const std::int64_t size = part.size(0);
    std::string entries;
    for (std::int64_t index = 0; index < size; ++index) {
      if (index > 0) entries += separator;
      if (shortens_ && index == end_entries && size > 2 * end_entries) {
        entries += "..." + separator;
        index = size - end_entries;
      }
      entries += text(part[index], depth + 1);
    }
    return '[' + entries + ']';
  }

 private:
  bool shortens_;
  std::size_t width_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  if (ir::Value::of(tensor).is_traced()) return fmt::format("traced {}", tensor.type());
  if (tensor.numel() == 0) return "[]";
  const NoGrad no_grad;
  return Printer(tensor).text(tensor, 0);
}

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  return out << to_string(type);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace glia
