#include "train/job/fitting.hpp"

#include "core/fail.hpp"
#include "train/chunks.hpp"

#include <glia/ops.hpp>

#include <cmath>

namespace glia::job {
namespace {

Shape sample_of(const Column& column) { return column.shape().range(1, column.shape().size()); }

/// Of the samples at `indices`, or else of all.
Tensor join(const Side& side, const std::vector<Column>& columns,
            std::optional<Dataset::Indices> indices) {
  std::vector<Tensor> values;
  values.reserve(columns.size());
  for (const Column& column : columns)
    values.push_back(indices ? column.rows(*indices) : column.values);
  return side.join(values);
}

}  // namespace

Side arrange(const std::vector<Column>& columns, Channels channels) {
  Side side{.named = std::ranges::all_of(columns, &Column::named)};
  for (const Column& column : columns) {
    side.variables.push_back({column.name, sample_of(column)});
    Shape block = sample_of(column);
    if (channels == Channels::added || block.empty()) block.insert(0, 1);
    if (side.shape.empty()) {
      side.axis = channels == Channels::last ? block.size() - 1 : 0;
      side.shape = block;
      continue;
    }
    Shape expected = side.shape;
    if (block.size() == expected.size()) expected[side.axis] = block[side.axis];
    if (block != expected) {
      fail<InputError>(
          "{} has samples of shape {}, and {} of shape {}; variables on one side may differ only "
          "in their number of channels",
          columns[0].origin(), sample_of(columns[0]), column.origin(), sample_of(column));
    }
    side.shape[side.axis] += block[side.axis];
  }
  return side;
}

void check_variables(const Side& side, const std::vector<Column>& columns) {
  const std::vector<std::string> names = side.names();
  if (columns.size() != names.size()) {
    fail<InputError>("{}: {} variables are given, but the model has {}: {}", columns[0].path,
                     columns.size(), names.size(), quoted_list(names));
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Column& column = columns[i];
    if (!same_but_for_unit_axes(sample_of(column), side.variables[i].shape)) {
      fail<InputError>("{} has samples of shape {}, but those of the model's '{}' have {}",
                       column.origin(), sample_of(column), names[i], side.variables[i].shape);
    }
    if (side.named && column.name != names[i] && std::ranges::count(names, column.name) > 0) {
      fail<InputError>("{} is out of order: the model has {}", column.origin(), quoted_list(names));
    }
  }
}

Dataset joined(const Schema& schema, const Samples& samples,
               const std::function<Batch(const Batch&)>& transform) {
  const auto load = [=](std::optional<Dataset::Indices> indices) {
    return transform({{"inputs", join(schema.inputs, samples.inputs, indices)},
                      {"targets", join(schema.targets, samples.targets, indices)}});
  };
  const auto is_stored = [](const Column& column) { return column.stored.has_value(); };
  if (std::ranges::any_of(samples.inputs, is_stored) ||
      std::ranges::any_of(samples.targets, is_stored)) {
    return {samples.inputs[0].shape()[0], load};
  }
  return Dataset(load(std::nullopt));
}

void fit(Side& side, const Dataset& samples, std::string_view name, bool pooled,
         const dist::Communicator& ranks) {
  const auto visit_chunks = [&](const std::function<void(const Tensor&)>& visit) {
    for_each_run({samples.size(), ranks}, rows_per_chunk(side.shape),
                 [&](Dataset::Indices run) { visit(samples.batch(run)[name].to(DType::float64)); });
  };
  const std::int64_t channels = side.shape[side.axis];
  const Axes axes = side.other_axes();
  const std::int64_t count = samples.size() * (side.shape.numel() / channels);
  const auto per_channel = [&](double value) {
    return side.per_channel(std::vector(channels, value));
  };
  const auto pool = [&](const Tensor& sums) { return pooled ? per_channel(0) + mean(sums) : sums; };

  Tensor total = per_channel(0);
  Tensor least = per_channel(INFINITY);
  Tensor most = -least;
  visit_chunks([&](const Tensor& chunk) {
    total += sum(chunk, axes, /*keep_dims=*/true);
    least = minimum(least, min(chunk, axes, /*keep_dims=*/true));
    most = maximum(most, max(chunk, axes, /*keep_dims=*/true));
  });
  least = ranks.min(least);
  most = ranks.max(most);
  if (pooled) {
    least = minimum(least, min(least));
    most = maximum(most, max(most));
  }
  const Tensor means = pool(ranks.sum(total)) / count;
  Tensor squares = per_channel(0);
  visit_chunks([&](const Tensor& chunk) {
    squares += sum(square(chunk - means), axes, /*keep_dims=*/true);
  });

  side.min = least.to_vector<double>();
  side.max = most.to_vector<double>();
  side.shift = means.to_vector<double>();
  side.scale = sqrt(pool(ranks.sum(squares)) / count).to_vector<double>();
  const Shape counts = side.channels();
  std::size_t channel = 0;
  for (std::size_t variable = 0; variable < counts.size(); ++variable) {
    const Normalization method = side.variables[variable].normalization;
    for (const std::size_t end = channel + counts[variable]; channel < end; ++channel) {
      const double range = side.max[channel] - side.min[channel];
      if (method == Normalization::none) {
        side.shift[channel] = 0;
        side.scale[channel] = 1;
      } else if (method == Normalization::minmax || range == 0) {
        side.shift[channel] = side.min[channel];
        side.scale[channel] = range == 0 ? 1 : range;
      }
    }
  }
}

}  // namespace glia::job
