#include "train/job/fitting.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "dist/share.hpp"
#include "train/chunks.hpp"

#include <glia/ops.hpp>

#include <cmath>

namespace glia::job {
namespace {

Shape sample_of(const Column& column) { return io::sample_shape(column.shape()); }

/// Calls `visit` with this rank's share of the samples, a cacheful at a time, in float64.
void visit_share(const Dataset& samples, const Shape& sample, const dist::Communicator& ranks,
                 const std::function<void(const Tensor&)>& visit) {
  const dist::Share own(samples.size(), ranks);
  const std::int64_t rows = rows_per_chunk(sample);
  const std::int64_t at_once =
      samples.streaming() ? round_up(samples.streaming()->block, rows) : rows;
  for (const io::Run& run : io::cut_into({own.first, own.size}, at_once)) {
    const Tensor values = samples.batch(run.indices())["values"];
    for (const io::Run& chunk : io::cut_into({0, run.size}, rows)) {
      visit(slice(values, 0, chunk.first, chunk.end()).to(DType::float64));
    }
  }
}

}  // namespace

Side arrange(const std::vector<Column>& columns, Channels channels) {
  Side side{.named = std::ranges::all_of(columns, &Column::named)};
  for (const Column& column : columns) {
    if (channels != Channels::flat) {
      io::require_same_order(column.origin(), column.dimensions, columns[0].origin(),
                             columns[0].dimensions);
    }
    side.variables.push_back({column.name, sample_of(column), Normalization::none,
                              column.sample_dims, column.dimensions});
    Shape block = channels == Channels::flat ? Shape{sample_of(column).numel()} : sample_of(column);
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
    io::require_same_order(column.origin(), column.dimensions, "the model",
                           side.variables[i].dimensions);
    if (!same_but_for_unit_axes(sample_of(column), side.variables[i].shape)) {
      fail<InputError>("{} has samples of shape {}, but those of the model's '{}' have {}",
                       column.origin(), sample_of(column), names[i], side.variables[i].shape);
    }
    if (side.named && column.name != names[i] && std::ranges::count(names, column.name) > 0) {
      fail<InputError>("{} is out of order: the model has {}", column.origin(), quoted_list(names));
    }
  }
}

Dataset joined(const Side& side, const std::vector<Column>& columns, const Samples& samples) {
  return dataset_of(columns, samples, [side](const std::vector<Tensor>& values) {
    return Batch{{"values", side.join(values)}};
  });
}

void fit(Side& side, const Dataset& samples, const FitOptions& options,
         const dist::Communicator& ranks) {
  const Axes axes = side.other_axes();
  const dist::Communicator sharers = options.is_local ? dist::Communicator() : ranks;
  const auto per_channel = [&](double value) {
    return side.per_channel(std::vector(side.shape[side.axis], value));
  };
  const auto pool = [&](const Tensor& own) {
    const Tensor sums = ranks.sum(own);
    return options.pooled ? per_channel(0) + mean(sums) : sums;
  };
  const auto known_or = [&](const Tensor& values, double neutral) {
    return options.has_missing ? where(isnan(values), neutral, values) : values;
  };

  Tensor count = per_channel(0), total = count;
  Tensor least = per_channel(INFINITY), most = -least;
  visit_share(samples, side.shape, sharers, [&](const Tensor& chunk) {
    count += chunk.numel() / count.numel();
    if (options.has_missing)
      count -= sum(isnan(chunk).to(DType::float64), axes, /*keep_dims=*/true);
    total += sum(known_or(chunk, 0), axes, /*keep_dims=*/true);
    least = minimum(least, min(known_or(chunk, INFINITY), axes, /*keep_dims=*/true));
    most = maximum(most, max(known_or(chunk, -INFINITY), axes, /*keep_dims=*/true));
  });
  least = ranks.min(least);
  most = ranks.max(most);
  if (options.pooled) {
    least = minimum(least, min(least));
    most = maximum(most, max(most));
  }
  count = pool(count);
  const Tensor means = pool(total) / count;
  Tensor squares = per_channel(0);
  visit_share(samples, side.shape, sharers, [&](const Tensor& chunk) {
    squares += sum(known_or(square(chunk - means), 0), axes, /*keep_dims=*/true);
  });

  // A channel that is missing throughout counts as constant.
  side.min = where(count > 0, least, 0).to_vector<double>();
  side.max = where(count > 0, most, 0).to_vector<double>();
  side.shift = means.to_vector<double>();
  side.scale = sqrt(pool(squares) / count).to_vector<double>();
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
