#include "job/column.hpp"

#include "io/blame.hpp"

#include <glia/ops.hpp>

namespace glia::job {

Shape Column::shape() const {
  if (stored) return stored->shape();
  return values.defined() ? values.shape() : Shape{std::ssize(labels)};
}

std::string Column::origin() const {
  return variable.empty() ? path : fmt::format("{}: '{}'", path, variable);
}

void Column::load() {
  if (!stored) return;
  values = stored->read({0, shape()[0]});
  stored = nullptr;
}

Tensor Column::rows(Dataset::Indices indices) const {
  if (stored) return stored->gather(indices);
  return index_select(values, 0,
                      from_bytes(std::as_bytes(indices), {std::ssize(indices)}, DType::int64));
}

void Column::visit_runs(
    const std::function<void(const Tensor&, std::int64_t, std::int64_t)>& visit) const {
  const std::int64_t bytes = sample_shape(values).numel() * size_of(values.dtype());
  const std::int64_t length = io::samples_per_read(bytes, stored ? stored->chunk() : 1);
  std::int64_t earlier = 0, turn = 0;
  for (const io::FileCount& file : counts) {
    for (const io::Run& run : io::cut_into({earlier, file.sizes.numel()}, length)) {
      if (stored && turn++ % ranks.size() != ranks.rank()) continue;
      const Tensor samples = stored ? stored->read(run) : slice(values, 0, run.first, run.end());
      io::blaming(file.origin, [&] { visit(samples, run.first, run.first - earlier); });
    }
    earlier += file.sizes.numel();
  }
}

}  // namespace glia::job
