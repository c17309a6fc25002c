#pragma once

#include <glia/detail/packing.hpp>

#include "core/fail.hpp"

#include <span>

namespace glia::detail {

/// Those that are defined.
inline std::vector<Tensor> tensors_in(const Packed& packed) {
  std::vector<Tensor> tensors = packed.tensors;
  std::erase_if(tensors, [](const Tensor& x) { return !x.defined(); });
  return tensors;
}

/// All of a `Packed` but `tensors_in` it.
class Structure {
 public:
  Structure() = default;
  explicit Structure(const Packed& packed) : integers_(packed.integers), names_(packed.names) {
    for (const Tensor& x : packed.tensors) is_defined_.push_back(x.defined());
  }

  Packed holding(std::span<const Tensor> tensors) const {
    Packed packed{{}, integers_, names_};
    auto next = tensors.begin();
    for (const bool is_defined : is_defined_) packed.put(is_defined ? *next++ : Tensor());
    return packed;
  }
  friend bool operator==(const Structure&, const Structure&) = default;

 private:
  std::vector<bool> is_defined_;
  std::vector<std::int64_t> integers_;
  std::string names_;
};

/// The size of the first axis, which all must share.
inline std::int64_t common_length(std::string_view operation, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail("{}: needs a tensor to go through", operation);
  for (const Tensor& x : tensors) {
    if (x.rank() == 0) fail("{}: a tensor of {} has no axis to go through", operation, x.type());
    if (x.size(0) != tensors[0].size(0))
      fail("{}: the first axes of {} and {} differ", operation, tensors[0].shape(), x.shape());
  }
  return tensors[0].size(0);
}

}  // namespace glia::detail
