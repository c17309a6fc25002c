#include "job/column.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "data/places.hpp"
#include "dist/agreement.hpp"

#include <glia/ops.hpp>

namespace glia::job {

std::uint64_t hash_samples(const Tensor& samples, Dataset::Indices numbers) {
  const View<const std::byte> bytes = samples.read<std::byte>();
  const std::size_t size = bytes.size() / samples.size(0);
  std::uint64_t sum = 0;
  for (std::int64_t i = 0, count = samples.size(0); i < count; ++i) {
    sum += hash_bytes(bytes.span().subspan(i * size, size), numbers[i]);
  }
  return sum;
}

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
  const Tensor part =
      stored
          ? stored->gather(indices)
          : index_select(values, 0,
                         from_bytes(std::as_bytes(indices), {std::ssize(indices)}, DType::int64));
  return convert ? convert(part) : part;
}

std::string Column::place(std::int64_t sample, std::optional<std::int64_t> element) const {
  return io::place_of(counts, field, sample, element);
}

void Column::visit(const io::Runs& chosen,
                   const std::function<void(const Tensor&, Dataset::Indices)>& each) const {
  const std::int64_t bytes = sample_shape(values).numel() * size_of(values.dtype());
  const std::int64_t length = io::samples_per_read(
      std::max<std::int64_t>(bytes, sizeof(std::int64_t)), stored ? stored->chunk() : 1);
  std::int64_t earlier = 0, turn = 0;
  for (const io::FileCount& file : counts) {
    for (const io::Run& run : io::cut_into({earlier, file.sizes.numel()}, length)) {
      const io::Run positions = chosen.positions_in(run);
      if (positions.size == 0 || (stored && turn++ % ranks.size() != ranks.rank())) continue;
      const std::vector<std::int64_t> samples = chosen.at(positions.indices());
      const bool is_view = !stored && !convert && positions.size == run.size;
      each(is_view ? slice(values, 0, run.first, run.end()) : rows(samples), samples);
    }
    earlier += file.sizes.numel();
  }
}

std::uint64_t Column::total(std::uint64_t own) const {
  if (!stored) return own;
  std::uint64_t sum = 0;
  for (const std::int64_t part : dist::gather_numbers(ranks, static_cast<std::int64_t>(own)))
    sum += part;
  return sum;
}

void Column::require_valid(const Field& wanted, const Tensor& part,
                           Dataset::Indices samples) const {
  const std::optional<InvalidValue> fault = find_invalid(wanted, part, /*may_be_missing=*/true);
  if (!fault) return;
  const std::int64_t per_sample = sample_shape(part).numel();
  fail<InputError>("{} holds {} in '{}', {}",
                   place(samples[fault->position / per_sample], fault->position % per_sample),
                   io::spelled(fault->value, {}), wanted.name, fault->reason);
}

}  // namespace glia::job
