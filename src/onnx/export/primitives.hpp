#pragma once

#include "ir/value.hpp"
#include "onnx/export/wires.hpp"

namespace glia::onnx {

/// One node, as each probe has it.
struct Twins {
  std::vector<const ir::Node*> nodes;

  const ir::Node& first() const { return *nodes[0]; }
  /// A number in the attributes, which are a `Settings`.
  template <class Settings, class Get>
  Series series(const Get& get) const {
    Series values;
    for (const ir::Node* node : nodes) values.push_back(get(node->attributes.as<Settings>()));
    return values;
  }
  Dimensions shape(std::size_t output) const;
};

Dimensions dimensions_of(const std::vector<Shape>& shapes);

/// Gives the node's outputs. `inputs` are those of `ir::sources_of`.
std::vector<Wire> write_primitive(Wiring& wiring, const Twins& node,
                                  const std::vector<Wire>& inputs);
/// The same for the primitives of "ops/windows.hpp".
std::vector<Wire> write_windows(Wiring& wiring, const Twins& node, const std::vector<Wire>& inputs);
/// And for that of "ops/fourier.hpp".
std::vector<Wire> write_fourier(Wiring& wiring, const Twins& node, const std::vector<Wire>& inputs);

}  // namespace glia::onnx
