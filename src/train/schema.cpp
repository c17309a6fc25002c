#include "train/schema.hpp"

#include "core/fail.hpp"
#include "ops/value.hpp"
#include "train/chunks.hpp"

#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/ops.hpp>

#include <numeric>

namespace glia {
namespace {

const std::vector<std::string>& output_names() {
  static const std::vector<std::string> names{"values", "class_logits", "binary_logits",
                                              "binary_probabilities"};
  return names;
}

constexpr std::pair<const char*, std::vector<double> Side::*> statistics[] = {
    {"shift", &Side::shift}, {"scale", &Side::scale}, {"min", &Side::min}, {"max", &Side::max}};

Config side_to_config(const Side& side) {
  Config variables;
  for (const Variable& variable : side.variables) {
    Config entry{{"name", variable.name},
                 {"shape", variable.shape},
                 {"normalize", normalization_names()[static_cast<int>(variable.normalization)]}};
    if (!variable.sample_dims.empty()) entry.set("sample_dims", text_list(variable.sample_dims));
    if (!variable.dimensions.empty()) entry.set("dimensions", text_list(variable.dimensions));
    variables.push_back(entry);
  }
  Config config{
      {"variables", variables}, {"named", side.named}, {"shape", side.shape}, {"axis", side.axis}};
  for (const auto& [name, values] : statistics) {
    config.set(name, Config::list({(side.*values).begin(), (side.*values).end()}));
  }
  return config;
}

Shape positive_shape(const Config& config) {
  Shape shape = config.as<Axes>();
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 1 || __builtin_mul_overflow(count, size, &count))
      config.refuse("a shape is damaged");
  }
  return shape;
}

std::vector<std::string> texts_of(const Config& list) {
  std::vector<std::string> texts;
  for (const Config& item : list.items()) texts.push_back(item.as<std::string>());
  return texts;
}

Side side_from_config(const Config& config) {
  Side side{.named = config.get<bool>("named"),
            .shape = positive_shape(config["shape"]),
            .axis = config.get<std::int64_t>("axis")};
  for (const Config& variable : config["variables"].items()) {
    side.variables.push_back(
        {variable.get<std::string>("name"), positive_shape(variable["shape"]),
         static_cast<Normalization>(variable["normalize"].choice(normalization_names()))});
    if (const Config* dims = variable.find("sample_dims")) {
      side.variables.back().sample_dims = texts_of(*dims);
    }
    if (const Config* dims = variable.find("dimensions")) {
      side.variables.back().dimensions = texts_of(*dims);
    }
  }
  if (side.axis < 0 || side.axis >= side.shape.size()) config.refuse("an axis is damaged");
  const Shape channels = side.channels();
  const std::int64_t total = std::accumulate(channels.begin(), channels.end(), std::int64_t{0});
  for (const auto& [name, values] : statistics) {
    side.*values = config.get<std::vector<double>>(name);
    if ((side.*values).size() != total || total != side.shape[side.axis]) {
      config.refuse(fmt::format("'{}' does not fit the variables", name));
    }
  }
  return side;
}

/// The usual case of streamed data, where each pass and each division is taken from training.
Tensor normalize_floats(const Side& side, const Tensor& joined) {
  const std::size_t channels = side.shift.size();
  const std::size_t run = side.shape.range(side.axis + 1, side.shape.size()).numel();
  std::vector<double> factors(channels);
  std::ranges::transform(side.scale, factors.begin(), [](double scale) { return 1 / scale; });
  const double *shift = side.shift.data(), *factor = factors.data();
  Tensor result = ir::uninitialized(joined.type());
  const View<const float> from = joined.read<float>();
  const View<float> to = result.overwrite<float>();
  for (std::size_t first = 0; first < from.size(); first += channels * run) {
    const float* in = from.data() + first;
    float* out = to.data() + first;
    if (run == 1) {
#pragma omp simd
      for (std::size_t c = 0; c < channels; ++c) out[c] = (in[c] - shift[c]) * factor[c];
      continue;
    }
    for (std::size_t c = 0; c < channels; ++c) {
#pragma omp simd
      for (std::size_t i = c * run; i < (c + 1) * run; ++i) out[i] = (in[i] - shift[c]) * factor[c];
    }
  }
  return result;
}

}  // namespace

const std::vector<std::string>& normalization_names() {
  static const std::vector<std::string> names{"standard", "minmax", "none"};
  return names;
}

std::vector<std::string> Side::names() const {
  std::vector<std::string> all(variables.size());
  std::ranges::transform(variables, all.begin(), &Variable::name);
  return all;
}

Shape Side::channels() const {
  const std::int64_t channel_size = shape.numel() / shape[axis];
  Shape counts;
  for (const Variable& variable : variables)
    counts.push_back(variable.shape.numel() / channel_size);
  return counts;
}

Tensor Side::per_channel(const std::vector<double>& values) const {
  Shape broadcast = Shape::filled(shape.size(), 1);
  broadcast[axis] = shape[axis];
  return tensor(values, broadcast);
}

Axes Side::other_axes() const {
  Axes axes;
  for (std::int64_t other = 0; other <= shape.size(); ++other) {
    if (other != axis + 1) axes.push_back(other);
  }
  return axes;
}

Tensor Side::join(const std::vector<Tensor>& values) const {
  const Shape counts = channels();
  std::vector<Tensor> blocks;
  for (std::size_t i = 0; i < values.size(); ++i) {
    Shape block = shape;
    block[axis] = counts[i];
    blocks.push_back(reshape(values[i], with_batch_axis(block, values[i].size(0))));
  }
  if (blocks.size() == 1) return blocks[0];
  for (Tensor& block : blocks) block = block.to(DType::float64);
  return concat(blocks, axis + 1);
}

std::vector<Tensor> Side::separate(const Tensor& joined) const {
  std::vector<Tensor> values = split(joined, channels(), axis + 1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = reshape(values[i], with_batch_axis(variables[i].shape, joined.size(0)));
  }
  return values;
}

Tensor Side::normalize(const Tensor& joined, DType dtype) const {
  // A caller of `Predictor` may be tracing it, or taking its gradient.
  const bool is_plain = !ir::Value::of(joined).is_traced() && !has_history(joined);
  if (is_plain && joined.dtype() == DType::float32 && dtype == DType::float32)
    return normalize_floats(*this, joined);
  const Tensor shifts = per_channel(shift);
  const Tensor scales = per_channel(scale);
  const auto normalized = [&](const Tensor& chunk) {
    return ((chunk.to(DType::float64) - shifts) / scales).to(dtype);
  };
  // A plan fuses these steps, and so needs no chunks.
  return is_tracing() ? normalized(joined) : map_chunks(joined, rows_per_chunk(shape), normalized);
}

Tensor Side::denormalize(const Tensor& normalized) const {
  const Tensor joined = reshape(normalized, with_batch_axis(shape, normalized.size(0)));
  return joined.to(DType::float64) * per_channel(scale) + per_channel(shift);
}

Config Schema::to_config() const {
  Config config{{"inputs", side_to_config(inputs)},
                {"targets", side_to_config(targets)},
                {"input_dtype", std::string(to_string(input_dtype))},
                {"output", output_names()[static_cast<int>(output)]},
                {"classes", text_list(classes)},
                {"class_axis", class_axis},
                {"masks_inputs", masks_inputs}};
  return fills_gaps ? config.set("fills_gaps", true) : config;
}

Tensor Schema::normalize_inputs(const Tensor& joined) const {
  const Tensor values = inputs.normalize(joined, input_dtype);
  return masks_inputs && !fills_gaps && is_floating(input_dtype) ? where(isnan(values), 0, values)
                                                                 : values;
}

Tensor Schema::interpret(const Tensor& model_output) const {
  if (output == Output::values) return targets.denormalize(model_output);
  if (output == Output::class_logits) return softmax(model_output, class_axis);
  return output == Output::binary_logits ? sigmoid(model_output) : model_output;
}

Tensor lies_within(const Tensor& joined, const Tensor& least, const Tensor& most) {
  const Tensor x = joined.to(DType::float64);
  // A training sample stays inside if it is rounded to float32, or was.
  constexpr double slack = 0x1p-23;
  return min(
      flatten(logical_and(x >= least - abs(least) * slack, x <= most + abs(most) * slack), 1), 1);
}

Schema Schema::from_config(const Config& config) {
  return {.inputs = side_from_config(config["inputs"]),
          .targets = side_from_config(config["targets"]),
          .input_dtype = parse_dtype(config.get<std::string>("input_dtype")),
          .output = static_cast<Output>(config["output"].choice(output_names())),
          .classes = texts_of(config["classes"]),
          .class_axis = config.get<std::int64_t>("class_axis"),
          .masks_inputs = config.get<bool>("masks_inputs", false),
          .fills_gaps = config.get<bool>("fills_gaps", false)};
}

bool same_but_for_unit_axes(const Shape& a, const Shape& b) {
  const auto without_units = [](const Shape& shape) {
    std::vector<std::int64_t> sizes(shape.begin(), shape.end());
    std::erase(sizes, 1);
    return sizes;
  };
  return without_units(a) == without_units(b);
}

Config text_list(const std::vector<std::string>& texts) {
  return Config::list({texts.begin(), texts.end()});
}

}  // namespace glia
