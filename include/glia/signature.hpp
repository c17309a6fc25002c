#pragma once

#include <glia/config.hpp>
#include <glia/tensor_map.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// What a model takes and gives, in the user's own names and units. "docs/signatures.md" is the
/// manual. Every array has its samples along a first axis, which the shapes here leave out.
///
///     Signature{.inputs = {{"speed"}, {"profile", {60}}}, .outputs = {{"drag"}}}
struct Signature {
  /// The size of an axis that may change from call to call.
  static constexpr std::int64_t dynamic = -1;

  enum class Normalization : std::uint8_t { none, standard, minmax };
  enum class Kind : std::uint8_t { real, index, label };
  /// What an output says of its target.
  enum class Statistic : std::uint8_t { value, spread, quantile };

  struct Axis {
    std::string name;
    std::vector<double> coordinates = {};
    std::string units = {};
    /// Of a dynamic axis: a size that the network is sure to take, or 0.
    std::int64_t typical_size = 0;
    /// In place of coordinates, if its positions have names.
    std::vector<std::string> labels = {};
    /// Of dates, as NetCDF files name it. Empty for the usual one.
    std::string calendar = {};
  };

  /// An input or an output: a column, or a variable.
  struct Field {
    std::string name;
    Shape shape = {};
    Normalization normalize = Normalization::none;
    Kind kind = Kind::real;
    /// Of the data that it came from.
    DType dtype = DType::float32;
    std::string units = {};
    /// One for each size of `shape`, or none.
    std::vector<Axis> axes = {};
    /// Of labels: what each number from 0 stands for.
    std::vector<std::string> classes = {};
    /// Of indices: how many the network knows, or 0 if it does not say.
    std::int64_t index_count = 0;
    /// Of an output: what it is trained on, as `nn::make_loss` takes it.
    Config loss = {};
    /// Of an output: the factor of its loss.
    double weight = 1;
    /// What is made of the values before they are normalised: "log", "power", "angle", "time" or
    /// "categories", or a table of "type" and options.
    Config transform = {};
    /// Of an output: no prediction lies beyond these.
    std::optional<double> lower = {}, upper = {};
    /// Of an output: the input to which the network gives only the change.
    std::string increment_of = {};
    /// Of times, as in `Axis`.
    std::string calendar = {};
    /// A spread or a quantile describes the output `target`, and comes after all values.
    Statistic statistic = Statistic::value;
    std::string target = {};

    /// The name of the first axis. Fields that share it have as many rows. Empty for a single
    /// number, which has no such axis.
    std::string rows = "batch";
    /// Where its files had the samples, unless that was along their first axis.
    std::vector<std::string> sample_dims = {};
    /// False if the name is only that of a file or a position, so that others may stand for it.
    bool is_named = true;
    /// Whether an array of any rank goes to the network as it is.
    bool has_any_shape = false;

    /// The axes along which each position has statistics of its own. Unless set, fitting takes that
    /// of the channels, and any named one along which the scale changes a hundredfold.
    std::optional<Axes> per = {};
    /// A value for each such position, or none before fitting. The network works on
    /// `(x - shift) / scale`, and a scale of 0 marks a constant. Training had x from `min` to
    /// `max`, and had no value where `min` is the greater.
    std::vector<double> shift = {}, scale = {}, min = {}, max = {};
    /// Of an output: the error that its loss counts as 1, where that is not `scale`.
    std::vector<double> error_scale = {};
    /// Of indices: those below `index_count` that training never had, in rising order.
    std::vector<std::int64_t> unseen = {};
  };

  /// What the numbers in one of the network's outputs are.
  enum class Meaning : std::uint8_t {
    values,
    logits,
    probabilities,
    binary_logits,
    binary_probabilities
  };

  /// One of the network's own inputs or outputs. A user gives only its `fields`.
  struct Port {
    std::vector<std::string> fields;
    std::string name = {};
    /// Of the fields together, and the axis along which they follow each other.
    Shape shape = {};
    std::int64_t axis = 0;
    /// As the network has it, with the axis of any classes.
    Shape network_shape = {};
    /// Unset for real numbers in the dtype of the weights.
    std::optional<DType> dtype = {};
    Meaning meaning = Meaning::values;
    /// It counts the axis of the samples, as a loss's `dim` does.
    std::int64_t class_axis = 1;
    /// More than 1 if so many outputs, each flattened, make up the port.
    std::int64_t tensors = 1;
    /// Empty unless the fields are laid on one grid. Then, for each field and each axis of the
    /// grid, its own axis there, or -1 if it is repeated. Its other axes become channels.
    std::vector<Axes> grid = {};
  };

  /// An equation that is linear in the outputs: "sum(moistening * mass) + rain = evaporation".
  struct Law {
    std::string name;
    std::string equation;
    /// The weight of a loss on its residual. With 0, every prediction obeys it exactly.
    double penalty = 0;
  };

  /// Of a model that steps a state forward. The state is each output that is called as an input.
  struct Rollout {
    /// The dimension, and the length of a step in the units of its coordinates, or 0 without any.
    std::string time = {};
    double step = 0;
    std::string units = {};
    /// How many times of the state a step takes. If several, they are the inputs' first axis, and
    /// the latest comes last.
    std::int64_t history = 1;
  };

  /// What becomes of a sample with a NaN among its inputs, as in the job that trained the model.
  /// With `keep`, the network deals with it.
  enum class Missing : std::uint8_t { error, drop, mask, keep };

  std::vector<Field> inputs;
  std::vector<Field> outputs = {};
  /// In the network's order. `Module::with_signature` works out what is left out.
  std::vector<Port> input_ports = {}, output_ports = {};
  Missing missing = Missing::error;
  /// The optimizer and the other settings with which a `Trainer` goes on.
  Config training = {};
  std::vector<Law> laws = {};
  std::optional<Rollout> rollout = {};
  /// Whether the network itself applies the transforms, increments, bounds and laws, as an ONNX
  /// export or an ensemble does. They then only say which values are valid.
  bool is_built_in = false;

  /// A field for each of these arrays of samples, with its name, shape and dtype.
  static Signature of(const TensorMap& inputs, const TensorMap& outputs,
                      Normalization normalize = Normalization::none);
  static Signature from_config(const Config& config);
  Config to_config() const;
};

}  // namespace glia

#pragma GCC visibility pop
