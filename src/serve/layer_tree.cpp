#include "serve/layer_tree.hpp"

#include <glia/error.hpp>

#include "io/architecture.hpp"
#include "nn/layer_outputs.hpp"
#include "nn/signed.hpp"

#include <fmt/format.h>

namespace glia::serve {
namespace {

using LayerShapes = std::map<std::string, std::vector<Shape>>;

/// A size is dynamic if it changes with the number of samples, or with the size of the grid.
LayerShapes traced_shapes(const nn::Module& network, const Codec& codec) {
  std::vector<TensorType> inputs = codec.examples(nn::example_rows, nn::dtype_of_weights(network));
  LayerShapes shapes = nn::layer_outputs(network, inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const PortCodec& port = codec.inputs.ports[i];
    const Shape& sample = port.port.network_shape;
    const Shape open = port.field().rows.empty() ? sample : with_batch_axis(sample, -1);
    for (std::size_t axis = 0; axis < open.size(); ++axis)
      inputs[i].shape[axis] *= open[axis] == Signature::dynamic ? 2 : 1;
  }
  for (const auto& [path, larger] : nn::layer_outputs(network, inputs)) {
    std::vector<Shape>& own = shapes[path];
    for (std::size_t i = 0; i < std::min(own.size(), larger.size()); ++i) {
      for (std::size_t axis = 0; axis < std::min(own[i].size(), larger[i].size()); ++axis) {
        if (own[i][axis] != larger[i][axis]) own[i][axis] = Signature::dynamic;
      }
    }
  }
  return shapes;
}

Config layer_entry(const nn::Module& module, const std::string& path, LayerShapes& shapes) {
  const Config config = module.config();
  const nn::Named<nn::Module> children = module.children();
  Names elsewhere{"type", "name", "layers", "signature"};
  for (const auto& child : children) elsewhere.push_back(child.first);
  Config entry{{"type", module.type()},
               {"settings", io::without_keys(config, elsewhere)},
               {"outputs", Config::list({shapes[path].begin(), shapes[path].end()})},
               {"parameters", module.parameter_count()}};
  std::vector<Config> layers;
  for (const auto& [name, child] : children) {
    Config layer =
        layer_entry(child, path.empty() ? name : fmt::format("{}.{}", path, name), shapes);
    const bool is_one_of_many = name.back() >= '0' && name.back() <= '9' &&
                                (layer.contains("layers") || module.type() == "ensemble");
    if (is_one_of_many && !layers.empty() &&
        io::without_keys(layers.back(), {"name", "repeats"}) == layer) {
      layers.back().set("repeats", layers.back().get("repeats", 1) + 1);
    } else {
      layers.push_back(layer.set("name", name));
    }
  }
  if (!layers.empty()) entry.set("layers", Config::list(std::move(layers)));
  return entry;
}

}  // namespace

Config layer_tree(const Config& report) {
  const Config& architecture = report["architecture"];
  if (architecture.contains("graph")) return {};
  nn::Module network;
  LayerShapes shapes;
  try {
    network = io::make_without_weights(architecture).without_signature();
    network.eval();
    if (const Config* ties = report.find("ties")) {
      for (const std::string& name : ties->keys()) network.tie(name, ties->get<std::string>(name));
    }
    const Codec codec(report.contains("signature")
                          ? Signature::from_config(report["signature"])
                          : *nn::with_some_signature(network, /*is_strict=*/true).signature());
    if (!codec.signature.inputs[0].has_any_shape) shapes = traced_shapes(network, codec);
  } catch (const Error&) {
    // One that can be made, but not traced on made-up inputs, has a tree without shapes.
    if (!network.defined()) return {};
  }
  return layer_entry(network, "", shapes);
}

}  // namespace glia::serve
