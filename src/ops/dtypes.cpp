#include "ops/dtypes.hpp"

#include <glia/ops/elementwise.hpp>

#include "core/fail.hpp"
#include "ops/indexing.hpp"

namespace glia::ir {

Tensor narrowed(std::string_view name, const Tensor& x, DType dtype) {
  if (is_floating(dtype) || x.dtype() == dtype) return x.to(dtype);
  Tensor whole = x;
  if (is_floating(x.dtype())) {
    whole =
        requiring(x, logical_and(x == floor(x), abs(x) < 0x1p63),
                  fmt::format("{}: a value is not a whole number that fits in {}", name, dtype));
  }
  if (dtype == DType::int64) return whole.to(dtype);
  const std::int64_t count = dtype == DType::boolean ? 2 : std::int64_t{1} << (8 * size_of(dtype));
  const std::int64_t first = dtype == DType::int32 ? -count / 2 : 0;
  return in_range(whole,
                  {first, first + count, fmt::format("{}: {{}} does not fit in {}", name, dtype)})
      .to(dtype);
}

}  // namespace glia::ir
