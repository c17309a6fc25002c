#include "onnx/export/export.hpp"

#include <glia/autodiff.hpp>

#include "core/output_file.hpp"
#include "onnx/export/constants.hpp"
#include "onnx/export/loops.hpp"
#include "onnx/export/odd_sizes.hpp"
#include "onnx/export/primitives.hpp"

#include <algorithm>

namespace glia {
namespace onnx {
namespace {

std::vector<ValueInfo> input_infos(const TensorMap& examples, const OnnxOptions& options) {
  std::vector<ValueInfo> infos;
  for (const auto& [name, example] : examples) {
    infos.push_back({name, written_dtype(example.dtype()), example.shape(), Names(example.rank())});
  }
  for (const auto& [name, axes] : options.dynamic_axes) {
    if (axes.size() > examples[name].rank()) fail("'{}' has fewer than {} axes", name, axes.size());
    ValueInfo& info = *std::ranges::find(infos, name, &ValueInfo::name);
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      info.axis_names[axis] = axes[axis];
      if (!axes[axis].empty()) info.shape[axis] = dynamic;
    }
  }
  return infos;
}

/// Writes the nodes that the probes share.
class Translator {
 public:
  Translator(const std::vector<ir::LiteralTrace>& probes, const std::vector<ValueInfo>& inputs,
             const Names& reserved)
      : wiring_(reserved, probes.size()) {
    for (const ir::LiteralTrace& trace : probes) probes_.push_back(&trace);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Wire& wire = bind(
          twins([&](const ir::LiteralTrace& trace) { return trace.arguments[i]; }), inputs[i].name);
      for (std::size_t axis = 0; axis < wire.shape.size(); ++axis) {
        wiring_.sizes.note_axis(wire.name, axis, wire.shape[axis]);
        axis_names_.try_emplace(wire.shape[axis], inputs[i].axis_names[axis]);
      }
    }
  }

  void write_cells(const nn::Named<Parameter>& weights) {
    std::size_t count = 0;
    for (const auto& use : probes_[0]->cells) {
      if (use.assigned.defined()) {
        fail(
            "the function changes a cell or draws random numbers, which ONNX cannot hold; is its "
            "model in evaluation mode?");
      }
      const auto named = std::ranges::find(weights, use.cell.get(),
                                           [](const auto& entry) { return entry.second.id(); });
      const Tensor& values = use.cell->contents;
      const bool is_weight = named != weights.end() || use.cell->trainable.get();
      bind(Tensors(probes_.size(), use.initial),
           !is_weight
               ? wiring_.writer.constant(values)
               : wiring_.writer.weight(
                     named != weights.end() ? named->first : fmt::format("weight_{}", count++),
                     values));
    }
  }

  void write_nodes() {
    for (std::size_t i = 0; i < probes_[0]->nodes.size(); ++i) {
      Twins node;
      for (const ir::LiteralTrace* trace : probes_) node.nodes.push_back(trace->nodes[i]);
      std::vector<Wire> inputs;
      for (std::size_t k = 0; k < ir::sources_of(node.first()).size(); ++k) {
        inputs.push_back(wire_of(twins(
            [&](const ir::LiteralTrace& trace) { return ir::sources_of(*trace.nodes[i])[k]; })));
      }
      std::vector<Wire> outputs =
          node.first().op == ir::Op::loop
              ? write_loop(wiring_, node, inputs,
                           [&](const auto& given) { return write_round(node, given); })
              : write_primitive(wiring_, node, inputs);
      for (std::size_t k = 0; k < outputs.size(); ++k)
        wires_[&node.first().outputs[k]] = std::move(outputs[k]);
    }
  }

  File finish(std::vector<ValueInfo> inputs, const Names& output_names) {
    std::vector<ValueInfo> outputs;
    Names results;
    for (std::size_t i = 0; i < output_names.size(); ++i) {
      const Wire wire = wiring_.whole(
          wire_of(twins([&](const ir::LiteralTrace& trace) { return trace.results[i]; })));
      ValueInfo& info = outputs.emplace_back(ValueInfo{output_names[i], written_dtype(wire.dtype)});
      for (const Series& size : wire.shape) {
        info.shape.push_back(is_fixed(size) ? size[0] : dynamic);
        info.axis_names.push_back(axis_names_[size]);
      }
      results.push_back(wire.name);
    }
    return std::move(wiring_.writer).finish(std::move(inputs), std::move(outputs), results);
  }

 private:
  std::vector<Wire> write_round(const Twins& loop, const std::vector<Wire>& inputs) {
    const std::vector<const ir::LiteralTrace*> outer = probes_;
    for (std::size_t i = 0; i < outer.size(); ++i) probes_[i] = &outer[i]->body_of(*loop.nodes[i]);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      wires_[&ir::Value::of(probes_[0]->arguments[i])] = inputs[i];
    write_nodes();
    std::vector<Wire> results;
    for (std::size_t i = 0; i < probes_[0]->results.size(); ++i)
      results.push_back(
          wire_of(twins([&](const ir::LiteralTrace& trace) { return trace.results[i]; })));
    probes_ = outer;
    return results;
  }

  Tensors twins(const std::function<Tensor(const ir::LiteralTrace&)>& get) const {
    Tensors values;
    for (const ir::LiteralTrace* trace : probes_) values.push_back(get(*trace));
    return values;
  }

  const Wire& bind(const Tensors& values, const std::string& name) {
    std::vector<Shape> shapes(values.size());
    std::ranges::transform(values, shapes.begin(), [](const Tensor& x) { return x.shape(); });
    return wires_[&ir::Value::of(values[0])] = {name, values[0].dtype(), dimensions_of(shapes)};
  }

  /// What is worked out from constants alone is written as one, unless that would be longer.
  Wire wire_of(const Tensors& values) {
    const ir::Value& value = ir::Value::of(values[0]);
    const auto found = wires_.find(&value);
    // Runtimes' optimisers stumble over work on tensors that are always empty.
    const bool is_empty = std::ranges::all_of(
        values, [&](const Tensor& x) { return x.numel() == 0 && x.shape() == value.type.shape; });
    if (is_empty)
      return write_constant(wiring_,
                            Tensors(values.size(), zeros(value.type.shape, value.type.dtype)));
    if (found == wires_.end()) return write_constant(wiring_, values);
    const bool is_computed = !value.is_traced() &&
                             ir::primitive(value.node->op).form != ir::Form::view &&
                             extent(value.layout()) == values[0].numel();
    return is_computed && are_same_constant(values) ? write_constant(wiring_, values)
                                                    : found->second;
  }

  /// Within a loop, its bodies.
  std::vector<const ir::LiteralTrace*> probes_;
  Wiring wiring_;
  std::unordered_map<const ir::Value*, Wire> wires_;
  std::map<Series, std::string> axis_names_;
};

}  // namespace

File translate(const std::function<TensorMap(const TensorMap&)>& function,
               const TensorMap& examples, const OnnxOptions& options,
               const nn::Named<Parameter>& weights) {
  const std::vector<ValueInfo> inputs = input_infos(examples, options);
  std::vector<TensorType> types;
  for (const auto& [name, example] : examples) types.push_back(example.type());
  Names output_names;
  const auto by_position = [&](const Tensors& arguments) {
    TensorMap named;
    for (std::size_t i = 0; i < inputs.size(); ++i) named.set(inputs[i].name, arguments[i]);
    const TensorMap outputs = function(named);
    output_names = outputs.names();
    Tensors results;
    for (const auto& [name, result] : outputs) results.push_back(result);
    return results;
  };
  const Probes probes = probe(by_position, types, inputs);

  if (output_names.empty()) fail("the function has no outputs");
  Names names = examples.names();
  names.insert(names.end(), output_names.begin(), output_names.end());
  for (const std::string& name : names) {
    if (name.empty() || std::ranges::count(names, name) > 1)
      fail("each input and output needs a name of its own, unlike '{}'", name);
  }
  const NoGrad no_history;
  const auto file_for = [&](const std::vector<ir::LiteralTrace>& traces) {
    Translator translator(traces, inputs, names);
    translator.write_cells(weights);
    translator.write_nodes();
    return translator.finish(inputs, output_names);
  };
  File file = file_for(probes.traces);
  for (const OddSize& odd : probes.odd_sizes) check_odd_size(file, file_for({odd.trace}), odd);
  return file;
}

void write_model(const std::string& path, const std::function<File()>& make) {
  file_codec();  // Better to miss it now than after the tracing.
  std::string bytes;
  try {
    bytes = encode_with_checksum(make());
  } catch (const Error& error) {
    fail<InputError>("cannot export to {}: {}", path, error.what());
  }
  io::write_file(path, {bytes});
}

}  // namespace onnx

void export_onnx(const std::function<TensorMap(const TensorMap&)>& function,
                 const TensorMap& examples, const std::string& path, const OnnxOptions& options) {
  onnx::write_model(path, [&] { return onnx::translate(function, examples, options, {}); });
}

}  // namespace glia
