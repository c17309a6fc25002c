#include "ops/sorting.hpp"

#include "cuda/primitives.hpp"

#include <fmt/format.h>

namespace glia::cuda {

Object add_sort(Steps& steps, Object keys, const KeyType& key, std::int64_t rows,
                std::int64_t length) {
  constexpr std::int64_t ways = 32;
  const std::int64_t count = rows * length;
  Place merged = steps.reserve(count * key.bytes);
  Place spare = steps.reserve(length > ways ? count * key.bytes : 0);
  std::int64_t run = 1;
  do {
    steps.for_each(count, Object::from("sorting", "Merge", {key.name, keys.type()})
                              .with(keys, merged, length, run, run * ways));
    keys = Object::from("sorting", "Dense", {key.name}).with(merged);
    std::swap(merged, spare);
    run *= ways;
  } while (run < length);
  return keys;
}

std::unique_ptr<Kernel> prepare_sort(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const auto& order = spec.head.attributes.as<ir::Sort>();
    const Array& x = at.inputs[0];
    const std::string_view element = type_name(x.dtype);
    const std::int64_t length = x.shape()[1], direction = order.is_descending ? -1 : 1;
    const Object sorted = add_sort(
        steps, Object::from("sorting", "RankedElements", {element}).with(x, length, direction),
        {fmt::format("Ranked<{}>", element), 2 * sizeof(std::int64_t)}, x.shape()[0], length);
    steps.fill(at.outputs[0], Object::from("sorting", "Leaders",
                                           {element, order.gives_positions ? "true" : "false"})
                                  .with(sorted, length, order.count, direction));
  });
}

}  // namespace glia::cuda
