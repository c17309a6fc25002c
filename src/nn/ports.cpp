// Which fields go to which of a network's tensors, and in what shape.
#include "core/fail.hpp"
#include "core/settings.hpp"
#include "nn/output_bounds.hpp"
#include "nn/signed.hpp"
#include "signature/grid.hpp"
#include "signature/match.hpp"

#include <algorithm>
#include <numeric>

namespace glia::nn {
namespace {

enum class Joining : std::uint8_t { first_axis, last_axis, new_first_axis, new_last_axis, flat };

/// The fields of a side by name, which the ports change.
class FieldIndex {
 public:
  explicit FieldIndex(std::vector<Field>& fields) : names_(names_of(fields)) {
    for (Field& field : fields) by_name_.emplace(field.name, &field);
  }

  std::vector<Field*> of(const Port& port) const {
    std::vector<Field*> own;
    for (const std::string& name : port.fields) {
      if (!by_name_.contains(name))
        fail<InputError>("there is no field '{}'; {}", name, suggest(name, names_));
      own.push_back(by_name_.at(name));
    }
    if (own.empty()) fail<InputError>("a port has no fields");
    return own;
  }

 private:
  Names names_;
  std::unordered_map<std::string, Field*> by_name_;
};

/// Sets the port's shape and axis, or gives false if the fields cannot be joined that way.
bool join_shapes(Port& port, const std::vector<Field*>& fields, Joining joining) {
  const bool is_last = joining == Joining::last_axis || joining == Joining::new_last_axis;
  for (const Field* field : fields) {
    if (joining == Joining::flat && !is_fixed(field->shape)) return false;
    Shape block = joining == Joining::flat ? Shape{field->shape.numel()} : field->shape;
    if (block.empty() || joining == Joining::new_first_axis || joining == Joining::new_last_axis) {
      block.insert(is_last ? block.size() : 0, 1);
    }
    if (field == fields[0]) {
      port.axis = is_last ? std::ssize(block) - 1 : 0;
      port.shape = block;
      continue;
    }
    if (block.size() != port.shape.size() || std::min(block[port.axis], port.shape[port.axis]) < 0)
      return false;
    block[port.axis] = port.shape[port.axis] += block[port.axis];
    if (block != port.shape) return false;
  }
  return true;
}

/// Lays the fields over the axes that the largest has for a tensor of this rank, or gives false.
bool join_on_grid(Port& port, const std::vector<Field*>& fields, std::int64_t rank, bool is_last) {
  const auto size_of_sample = [](const Field* field) {
    return std::tuple(field->shape.size() - has_history_axis(*field), !is_fixed(field->shape),
                      fixed_part(field->shape).numel());
  };
  const Field& frame = *std::ranges::max(fields, {}, size_of_sample);
  const std::int64_t count = rank - 2, skipped = has_history_axis(frame) ? 1 : 0;
  if (count < 1 || count + skipped > std::ssize(frame.shape)) return false;
  Axes grid;
  Shape shape;
  for (std::int64_t i = 0; i < count; ++i) {
    grid.push_back(is_last ? skipped + i : std::ssize(frame.shape) - count + i);
    shape.push_back(frame.shape[grid.back()]);
  }
  std::vector<Axes> all;
  std::int64_t channels = 0;
  for (const Field* field : fields) {
    const std::optional<Axes> places = axes_along(*field, frame, grid);
    if (!places) return false;
    Shape others;
    for (const std::int64_t axis : other_axes(field->shape, *places))
      others.push_back(field->shape[axis]);
    if (!is_fixed(others)) return false;
    channels += others.numel();
    if (has_history_axis(*field)) others.erase(0);
    // Channels beside only a part of the grid are more likely a grid of their own, as a staggered
    // one.
    const auto lacking = std::ranges::count(*places, -1);
    const bool is_short_list = lacking == count && 2 * others.numel() <= std::ranges::min(shape);
    if (without_unit_axes(others).size() > (lacking == 0 || is_short_list ? 1 : 0)) return false;
    all.push_back(*places);
  }
  port.axis = is_last ? count : 0;
  port.shape = shape;
  port.shape.insert(port.axis, channels);
  port.grid = std::move(all);
  return true;
}

/// The port's shape, with a channel for each feature of an angle, a time or a category.
Shape with_features(const Port& port, const std::vector<Field*>& fields) {
  std::vector<Field> own;
  own.reserve(fields.size());
  for (const Field* field : fields) own.push_back(*field);
  std::vector<std::size_t> positions(own.size());
  std::iota(positions.begin(), positions.end(), 0);
  return PortLayout(port, own, positions, /*is_built_in=*/false).feature_shape();
}

/// The ways to try, of which the first is the one for a tensor of this rank and channel axis.
std::vector<Joining> joinings(const Field& field, std::int64_t rank, bool is_last) {
  const bool adds = !field.shape.empty() && rank == field.shape.size() + 2;
  const Joining added = is_last ? Joining::new_last_axis : Joining::new_first_axis;
  const Joining along = is_last ? Joining::last_axis : Joining::first_axis;
  return {adds ? added : along,
          added,
          along,
          Joining::new_first_axis,
          Joining::new_last_axis,
          Joining::first_axis,
          Joining::last_axis,
          Joining::flat};
}

/// All fields in one port, or one in each.
std::vector<Port> group(const std::vector<Field>& fields, std::size_t count,
                        const std::vector<Field>& declared, std::string_view role) {
  if (count <= 1) return {{names_of(fields)}};
  std::vector<Port> ports;
  try {
    if (declared.empty() && fields.size() != count) {
      fail("the model has {} {}, but the data have {}", count, role, quoted_list(names_of(fields)));
    }
    for (const std::size_t position : match_names(declared.empty() ? fields : declared, fields)) {
      ports.push_back({{fields[position].name}});
    }
  } catch (const Error& error) {
    fail<InputError>(
        "{}; say which go to each of its {}, as `{}` in a job's [model] or as a signature's ports",
        error.what(), role, role);
  }
  return ports;
}

void name_port(Port& port, std::string_view stem, const std::vector<Port>& all,
               const Field* declared) {
  port.name = declared != nullptr                         ? declared->name
              : all.size() > 1 && port.fields.size() == 1 ? port.fields[0]
                                                          : numbered(stem, &port - all.data());
}

/// Gives false unless the field stays as it is: one number, or an array of any shape.
bool passes_unchanged(Port& port, const Field& field) {
  if (!field.has_any_shape && !field.rows.empty()) return false;
  port.shape = port.network_shape = field.shape;
  return true;
}

void choose_kinds(Port& port, const std::vector<Field*>& fields, const Traits::Input& input,
                  const Field* declared) {
  const bool takes_reals =
      declared != nullptr ? declared->kind == Kind::real : input.width > 0 || input.rank > 0;
  for (Field* field : fields) {
    if (const Transform transform(*field); transform.type != Transform::Type::none) {
      field->kind = Kind::real;
      if (transform.has_features()) field->normalize = Normalization::none;
      if (!input.takes_indices) continue;
      if (transform.type != Transform::Type::categories ||
          (input.index_count > 0 && transform.width() > input.index_count)) {
        fail<InputError>("the model takes {} indices, which the transform of '{}' does not give",
                         input.index_count, field->name);
      }
      continue;
    }
    // Whole numbers that are to be normalised may be years or counts.
    if (field->kind == Kind::index && field->normalize != Normalization::none &&
        !input.takes_indices) {
      if (takes_reals) field->kind = Kind::real;
      if (!takes_reals && std::ranges::count(fields, Kind::real, &Field::kind) > 0) {
        fail<InputError>(
            "'{}' holds whole numbers among real ones; make its kind real, or its normalize none "
            "if they are indices",
            field->name);
      }
    }
    if (input.takes_indices)
      std::tie(field->kind, field->index_count) = std::pair(Kind::index, input.index_count);
    if (field->kind != Kind::real) field->normalize = Normalization::none;
  }
  if (input.takes_indices || std::ranges::count(fields, Kind::real, &Field::kind) == 0)
    port.dtype = DType::int64;
  if (declared != nullptr && (!is_floating(declared->dtype) || declared->dtype == DType::float64)) {
    port.dtype = declared->dtype;
  } else if (declared != nullptr) {
    port.dtype.reset();
  }
}

void arrange_input(Port& port, const std::vector<Field*>& fields, const Traits::Input& input,
                   const Field* declared, bool is_built_in) {
  choose_kinds(port, fields, input, declared);
  if (passes_unchanged(port, *fields[0])) return;
  const bool has_shape = declared != nullptr && !declared->has_any_shape;
  const bool has_features = !is_built_in && std::ranges::any_of(fields, [](const Field* field) {
    return Transform(*field).has_features();
  });
  const auto settles = [&](bool may_be_flat) {
    const Shape given = has_features ? with_features(port, fields) : port.shape;
    // A scalar of its own needs no channel axis, unless the network says that it has one.
    const bool is_bare = fields.size() == 1 && fields[0]->shape.empty() && given.numel() == 1 &&
                         port.name == fields[0]->name &&
                         (input.takes_indices || !input.has_channels_last);
    const auto shape = has_shape ? conform(given, declared->shape, may_be_flat)
                       : is_bare ? Shape()
                                 : given;
    if (shape) port.network_shape = *shape;
    return shape.has_value();
  };
  const auto settles_on_grid = [&] {
    const std::int64_t rank = has_shape ? std::ssize(declared->shape) + 1 : input.rank;
    if (join_on_grid(port, fields, rank, input.has_channels_last) && settles(false)) return true;
    port.grid.clear();
    return false;
  };
  port.grid.clear();
  std::vector<Joining> ways = joinings(*fields[0], input.rank, input.has_channels_last);
  if (!has_shape) ways.erase(ways.begin() + 1, ways.end() - (input.rank <= 2 ? 1 : 0));
  const bool is_side_by_side = std::ranges::all_of(fields, [&](const Field* field) {
    return field->shape.size() == fields[0]->shape.size() && !has_history_axis(*field) &&
           field->shape.size() + 2 >= input.rank;
  });
  if (!has_shape && !is_side_by_side && settles_on_grid()) return;
  for (const Joining joining : ways) {
    if (join_shapes(port, fields, joining) && settles(joining == Joining::flat)) return;
  }
  if (settles_on_grid()) return;
  std::string shapes;
  for (const Field* field : fields)
    shapes += fmt::format("{}'{}' {}", shapes.empty() ? "" : ", ", field->name, field->shape);
  if (has_shape)
    fail<InputError>("the model's '{}' takes samples of shape {}, not {}", port.name,
                     declared->shape, shapes);
  fail<InputError>(
      "the samples of {} cannot be joined; inputs of one port may differ only in their number of "
      "channels, or lack some of the others' named axes",
      shapes);
}

/// The port's meaning and class axis, from the loss of its fields.
void read_loss(Port& port, const std::vector<Field*>& fields, const Shape& output) {
  Config loss = fields[0]->loss;
  if (loss == Config() && fields[0]->kind == Kind::label) {
    const bool is_binary =
        conform(output, fields[0]->shape, /*may_be_flat=*/false) && fields[0]->classes.size() <= 2;
    loss = is_binary ? "binary_cross_entropy_with_logits" : "cross_entropy";
  }
  port.meaning = meaning_of(loss);
  port.class_axis = class_axis_of(loss, output);
  for (Field* field : fields) {
    if (field->loss != fields[0]->loss &&
        std::max(port.meaning, meaning_of(field->loss)) != Meaning::values) {
      fail<InputError>(
          "'{}' and '{}' are one output of the model with classes, and so need one loss",
          fields[0]->name, field->name);
    }
    if (port.meaning != Meaning::values) field->kind = Kind::label;
    if (field->kind == Kind::index && is_floating(port.dtype.value_or(DType::float32)))
      field->kind = Kind::real;
    if (field->kind != Kind::real) field->normalize = Normalization::none;
  }
}

/// Whether the fields can be joined to this shape. Sets the port's shapes if so.
bool fit_output(Port& port, const std::vector<Field*>& fields, const Shape& output, bool is_last) {
  for (const Joining joining :
       joinings(*fields[0], is_last ? 0 : std::ssize(output) + 1, is_last)) {
    if (!join_shapes(port, fields, joining)) continue;
    const auto sizes = conform(output, port.shape, /*may_be_flat=*/false);
    if (!sizes) continue;
    port.network_shape = output;
    auto size = port.network_shape.begin();
    for (std::size_t axis = 0; axis < sizes->size(); ++axis) {
      if (port.shape[axis] == 1) continue;
      size = std::find(size, port.network_shape.end(), (*sizes)[axis]);
      *size++ = port.shape[axis];
    }
    return true;
  }
  return false;
}

void arrange_output(Port& port, const std::vector<Field*>& fields, const Shape& output,
                    bool is_last) {
  const auto refuse = [&](std::string_view hint) {
    if (!join_shapes(port, fields, is_last ? Joining::last_axis : Joining::first_axis))
      join_shapes(port, fields, Joining::flat);
    fail<InputError>("the model gives {} for a sample, but the targets ({}) have the shape {}; {}",
                     output, quoted_list(port.fields), port.shape, hint);
  };
  std::int64_t classes = 2;
  if (port.meaning != Meaning::logits) {
    if (!fit_output(port, fields, output, is_last))
      refuse("check the last layer's 'out', and the loss");
  } else {
    if (port.class_axis < 1 || port.class_axis > output.size())
      refuse("the loss's 'dim' must be the axis of the classes");
    Shape labels = output;
    labels.erase(port.class_axis - 1);
    classes = output[port.class_axis - 1];
    if (fit_output(port, fields, labels, is_last)) {
      port.network_shape.insert(port.class_axis - 1, classes);
      for (Field* field : fields) field->index_count = classes;
    } else if (!fit_output(port, fields, output, is_last)) {
      refuse("it needs an output per class; is a flatten layer missing?");
    }
  }
  const Names& named = fields[0]->classes;
  if (port.meaning == Meaning::values || named.empty() || named.size() == classes) return;
  fail<InputError>("{}, but there are {} classes: {}",
                   port.meaning == Meaning::logits
                       ? fmt::format("the model has {} outputs", classes)
                       : "a binary loss takes 2 classes",
                   named.size(), quoted_list(named));
}

/// A field for one of the network's outputs.
Field output_field(const TensorType& type, std::string name, const Config& loss) {
  Shape shape = type.shape;
  if (meaning_of(loss) == Meaning::logits && shape.size() > 1) {
    const std::int64_t rank = std::ssize(shape);
    shape.erase((loss.get<std::int64_t>("dim", 1) % rank + rank) % rank);
  }
  return {.name = std::move(name),
          .shape = shape.empty() ? shape : sample_shape(shape),
          .kind = is_floating(type.dtype) ? Kind::real : Kind::index,
          .dtype = type.dtype,
          .loss = loss,
          .rows = shape.empty()              ? ""
                  : shape[0] == example_rows ? "batch"
                                             : "output_rows",
          .is_named = false};
}

}  // namespace

std::int64_t class_axis_of(const Config& loss, const Shape& sample) {
  const auto dim = loss.get<std::int64_t>("dim", 1);
  return dim < 0 ? dim + std::ssize(sample) + 1 : dim;
}

Meaning meaning_of(const Config& loss) {
  const std::string type = loss == Config() ? "" : loss.type();
  if (type == "cross_entropy") return Meaning::logits;
  if (type == "binary_cross_entropy_with_logits") return Meaning::binary_logits;
  return type == "binary_cross_entropy" ? Meaning::binary_probabilities : Meaning::values;
}

Config usual_loss(const Port& port) {
  if (port.meaning == Meaning::values) return "mse";
  if (port.meaning == Meaning::binary_probabilities) return "binary_cross_entropy";
  if (port.meaning == Meaning::binary_logits) return "binary_cross_entropy_with_logits";
  return {{"type", "cross_entropy"}, {"dim", port.class_axis}};
}

std::vector<TensorType> arrange_inputs(Signature& signature, const Traits& traits, DType weights) {
  const std::vector<Field>& declared = traits.declared.inputs;
  std::vector<Port>& ports = signature.input_ports;
  if (ports.empty()) ports = group(signature.inputs, traits.inputs.size(), declared, "inputs");
  if (!declared.empty() && declared.size() != ports.size()) {
    fail<InputError>("the model has {} inputs, not {}: {}", declared.size(), ports.size(),
                     quoted_list(names_of(declared)));
  }
  const FieldIndex fields(signature.inputs);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Field* own = declared.empty() ? nullptr : &declared[i];
    name_port(ports[i], "input", ports, own);
    arrange_input(ports[i], fields.of(ports[i]),
                  i < traits.inputs.size() ? traits.inputs[i] : Traits::Input(), own,
                  signature.is_built_in);
  }
  const Side side(signature.inputs, ports, "input", signature.is_built_in);
  std::vector<TensorType> types;
  for (const PortCodec& port : side.ports) types.push_back(port.example(example_rows, weights));
  return types;
}

void arrange_outputs(Signature& signature, const Module& network, const Config& loss) {
  const Setting evaluating(&Settings::evaluates, true);
  const Setting alone(&Settings::replicas, nullptr);
  const Traits traits = network.traits();
  const std::vector<Field>& declared = traits.declared.outputs;
  const Side side(signature.inputs, signature.input_ports, "input", signature.is_built_in);
  const DType weights = dtype_of_weights(network);
  std::vector<TensorType> inputs;
  for (const PortCodec& port : side.ports) {
    inputs.push_back(port.example(example_rows, weights));
    inputs.back().device = network.device();
  }
  const std::vector<TensorType> outputs = network.output_types(inputs);
  std::vector<Port>& ports = signature.output_ports;
  if (signature.outputs.empty()) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      signature.outputs.push_back(output_field(
          outputs[i], declared.empty() ? numbered("output", i) : declared[i].name, loss));
      // Which of its axes follow those of a dynamic input is not known.
      if (std::ranges::all_of(signature.inputs, is_fixed, &Field::shape)) continue;
      std::tie(signature.outputs[i].shape, signature.outputs[i].has_any_shape) =
          std::pair(Shape{Signature::dynamic}, true);
    }
  }
  if (ports.empty() && signature.outputs.size() != outputs.size() &&
      std::ranges::none_of(signature.outputs, &Field::is_named)) {
    ports = {{.fields = names_of(signature.outputs), .tensors = std::ssize(outputs)}};
  }
  if (ports.empty()) {
    const std::span<const Field> all =
        signature.is_built_in ? signature.outputs : targets_of(signature);
    ports = group({all.begin(), all.end()}, outputs.size(), declared, "outputs");
  }
  const bool is_spanning = ports[0].tensors > 1;
  if (ports.size() != outputs.size() && !is_spanning) {
    fail<InputError>("the model has {} outputs, not {}", outputs.size(), ports.size());
  }

  for (std::size_t i = 0; i < ports.size(); ++i)
    name_port(ports[i], "output", ports, declared.empty() || is_spanning ? nullptr : &declared[i]);
  if (!signature.is_built_in) add_statistics(signature);
  const FieldIndex index(signature.outputs);
  std::optional<std::vector<Tensor>> extremes;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    Port& port = ports[i];
    const std::vector<Field*> fields = index.of(port);
    if (outputs[i].dtype != weights) port.dtype = outputs[i].dtype;
    if (passes_unchanged(port, *fields[0])) continue;
    if (outputs[i].shape.empty() ||
        (fields[0]->rows == "batch" && outputs[i].shape[0] != example_rows)) {
      fail<InputError>("the model gives {} for {} samples, which is not a row for each",
                       outputs[i].shape, example_rows);
    }
    Shape output = sample_shape(outputs[i].shape);
    if (is_spanning) {
      output = {0};
      for (const TensorType& type : outputs) output[0] += type.shape.numel() / example_rows;
    }
    read_loss(port, fields, output);
    arrange_output(port, fields, output,
                   !traits.inputs.empty() && traits.inputs[0].has_channels_last);
    if (!is_on_logits(port.meaning)) continue;
    if (!extremes) extremes = output_extremes(network, inputs);
    if (extremes->empty() || !Bounds((*extremes)[i]).are_probabilities()) continue;
    if (fields[0]->loss != Config()) fail_on_probabilities(fields[0]->loss.type());
    port.meaning =
        port.meaning == Meaning::logits ? Meaning::probabilities : Meaning::binary_probabilities;
  }
}

Module with_some_signature(const Module& model, bool is_strict) {
  if (model.signature() != nullptr) return model;
  const Traits traits = model.traits();
  const auto any_array = [](std::string name) {
    return Field{.name = std::move(name),
                 .shape = {Signature::dynamic},
                 .is_named = false,
                 .has_any_shape = true};
  };
  Signature signature = traits.declared;
  for (std::size_t i = signature.inputs.size(); i < std::max<std::size_t>(traits.inputs.size(), 1);
       ++i) {
    signature.inputs.push_back(any_array(numbered("input", i)));
    signature.inputs.back().rows = numbered("batch", i);
  }
  if (is_strict && traits.declared.inputs.empty() && traits.inputs.size() == 1 &&
      traits.inputs[0].width > 0) {
    signature.inputs[0] = {.name = "input", .shape = {traits.inputs[0].width}, .is_named = false};
    return model.with_signature(signature);
  }
  arrange_inputs(signature, traits, dtype_of_weights(model));
  if (signature.outputs.empty()) signature.outputs = {any_array("output")};
  for (const Field& field : signature.outputs) {
    signature.output_ports.push_back({{field.name}, field.name, field.shape, 0, field.shape});
    if (!traits.declared.outputs.empty() && field.dtype != dtype_of_weights(model))
      signature.output_ports.back().dtype = field.dtype;
  }
  return model.with_signature(signature);
}

Module Module::with_signature(Signature signature) const {
  Module model = without_signature();
  const auto is_complete = [](const std::vector<Port>& ports) {
    return !ports.empty() && std::ranges::none_of(ports, &std::string::empty, &Port::name);
  };
  if (!is_complete(signature.input_ports) || !is_complete(signature.output_ports)) {
    const Traits own = model.traits();
    const auto complete = [&](Signature draft) {
      arrange_inputs(draft, own, dtype_of_weights(model));
      arrange_outputs(draft, model);
      return draft;
    };
    if (!signature.input_ports.empty() || !own.inputs.empty() || signature.inputs.size() == 1) {
      signature = complete(signature);
    } else {
      // A module that does not say how many inputs it has takes each field apart, or all as one.
      Signature apart = signature;
      for (const Field& field : signature.inputs) apart.input_ports.push_back({{field.name}});
      try {
        signature = complete(apart);
      } catch (const Error& first) {
        try {
          signature = complete(signature);
        } catch (const Error& second) {
          fail<InputError>("the model takes the inputs neither apart ({}) nor joined ({})",
                           first.what(), second.what());
        }
      }
    }
  }
  model.signature_ = std::make_shared<detail::SignatureSlot>();
  model.signature_->replace(std::move(signature));
  return model;
}

}  // namespace glia::nn
