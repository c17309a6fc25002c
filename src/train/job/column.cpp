#include "train/job/column.hpp"

#include "io/blame.hpp"
#include "io/csv_writer.hpp"
#include "train/chunks.hpp"

#include <glia/ops/creation.hpp>
#include <glia/ops/indexing.hpp>

#include <numeric>

namespace glia::job {

Shape Column::shape() const {
  if (stored) return stored->array.shape();
  return values.defined() ? values.shape() : Shape{std::ssize(labels)};
}

std::string Column::origin() const {
  return variable.empty() ? path : fmt::format("{}: '{}'", path, variable);
}

Tensor Column::rows(Dataset::Indices indices) const {
  if (stored) return stored->array.rows(indices);
  return index_select(values, 0,
                      from_bytes(std::as_bytes(indices), {std::ssize(indices)}, DType::int64));
}

void Column::check_each(const std::function<void(const Tensor&, std::int64_t)>& check) const {
  io::blaming(origin(), [&] {
    if (!stored) return check(values, 0);
    for_each_run(stored->own, rows_per_chunk(io::sample_shape(values)),
                 [&](Dataset::Indices run) { check(rows(run), run[0]); });
  });
}

void for_each_run(const dist::Share& share, std::int64_t length,
                  const std::function<void(Dataset::Indices)>& visit) {
  for (std::int64_t first = share.first; first < share.end(); first += length) {
    std::vector<std::int64_t> indices(std::min(length, share.end() - first));
    std::iota(indices.begin(), indices.end(), first);
    visit(indices);
  }
}

}  // namespace glia::job
