#include "train/fingerprint.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "data/chunks.hpp"
#include "train/batches.hpp"
#include "train/replication.hpp"

#include <cmath>

namespace glia {
namespace {

/// A sum with random weights, and the square of what rounding may change in it.
Tensor marks_of(const Tensor& values, const Generator& weights) {
  constexpr double largest = 1e140;
  const bool is_single = is_floating(values.dtype()) && values.dtype() != DType::float64;
  const Tensor wide = values.to(Device::cpu()).to(DType::float64);
  const Tensor x = clamp(where(isfinite(wide), wide, 0), -largest, largest);
  return stack({sum(x * (2 * weights.uniform(x.shape(), DType::float64) - 1)),
                sum(square(x * (is_single ? 1e-5 : 1e-12)))});
}

TensorMap marks_of(const Dataset& data, std::int64_t count, std::int64_t rows, int rank) {
  const NoGrad no_history;
  const GeneratorScope same_noise{Generator()};
  const Generator weights(rank);
  TensorMap totals;
  for (std::int64_t first = 0; first < count; first += rows) {
    std::vector<std::int64_t> indices = io::Run{first, std::min(rows, count - first)}.indices();
    if (count < data.size()) {
      for (std::int64_t& index : indices) index = index * (data.size() - 1) / (count - 1);
    }
    for (const auto& [name, values] : data.batch(indices)) {
      const Tensor marks = marks_of(values, weights);
      totals.set(name, totals.contains(name) ? totals[name] + marks : marks);
    }
  }
  return totals;
}

Config listed(const TensorMap& marks) {
  Config table = Config::table();
  for (const auto& [name, pair] : marks)
    table.set(name, Config::list({pair[0].item<double>(), pair[1].item<double>()}));
  return table;
}

}  // namespace

Config fingerprint(const Dataset& data, const dist::Communicator& ranks) {
  constexpr std::int64_t most_loaded = 256;
  TensorMap marks;
  if (Batches::is_plain(data) && data.size() > 0) {
    std::int64_t width = 0;
    for (const auto& [name, values] : load_samples(data, {})) width += sample_shape(values).numel();
    marks = marks_of(data, data.size(), rows_per_chunk({width}), ranks.rank());
  } else {
    const auto load = [&] {
      return marks_of(data, std::min(data.size(), most_loaded), 1, ranks.rank());
    };
    marks = load();
    if (changed_variable(listed(marks), listed(load()))) marks = {};
  }
  return listed(dist::sum_by_name(ranks, marks));
}

std::optional<std::string> changed_variable(const Config& before, const Config& now) {
  if (before.keys().empty() || now.keys().empty()) return {};
  for (const Config* each : {&before, &now}) {
    for (const std::string& name : each->keys()) {
      if (!before.contains(name) || !now.contains(name)) return name;
      const auto a = before.get<std::vector<double>>(name), b = now.get<std::vector<double>>(name);
      if (a.size() != 2 || b.size() != 2 || std::abs(a[0] - b[0]) > std::sqrt(b[1])) return name;
    }
  }
  return {};
}

}  // namespace glia
