#include "ir/named_cells.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace glia {
namespace {

bool fits(const Tensor& tensor, const Cell& cell) {
  return tensor.shape() == cell.shape() && is_floating(tensor.dtype()) == is_floating(cell.dtype());
}

bool same_bits(const Tensor& a, const Tensor& b) {
  const auto left = a.read<std::byte>();
  const auto right = b.read<std::byte>();
  return std::equal(left.begin(), left.end(), right.begin(), right.end());
}

}  // namespace

void assign_all(const std::vector<std::pair<std::string, Cell>>& cells, const TensorMap& tensors,
                std::string_view owner) {
  struct Source {
    std::string_view name;
    /// Undefined if what was given does not fit.
    Tensor value;
  };
  std::unordered_map<const void*, Source> sources;
  std::unordered_set<std::string_view> known;
  std::string faults;

  for (const auto& [name, cell] : cells) {
    known.insert(name);
    const Tensor* given = tensors.find(name);
    if (given == nullptr) continue;
    Tensor value;
    if (fits(*given, cell)) {
      value = given->to(cell.dtype()).to(cell.device());
    } else {
      faults +=
          fmt::format("\n  misshapen: '{}' is {} instead of {}", name, given->type(), cell.type());
    }
    const auto [first, is_new] = sources.insert({cell.id(), {name, value}});
    const Source& source = first->second;
    if (!is_new && value.defined() && source.value.defined() && !same_bits(value, source.value)) {
      faults += fmt::format("\n  conflicting: '{}' differs from '{}', to which it is tied", name,
                            source.name);
    }
  }
  for (const auto& [name, cell] : cells) {
    if (sources.insert({cell.id(), {}}).second) faults += fmt::format("\n  missing: '{}'", name);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!known.contains(name)) faults += fmt::format("\n  extra: '{}'", name);
  }
  if (!faults.empty()) fail<InputError>("the tensors do not fit the {}:{}", owner, faults);

  for (const auto& [name, cell] : cells) cell.assign(sources[cell.id()].value);
}

}  // namespace glia
