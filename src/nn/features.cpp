// A linear layer commutes with picking rows. So if a network starts with one, a node's features are
// multiplied once for the node and not once for each of its edges, and nothing is concatenated.
#include "nn/features.hpp"

#include <glia/nn/containers.hpp>
#include <glia/nn/linear.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/trace.hpp"
#include "nn/weights.hpp"

namespace glia::nn {
namespace {

Tensor picked(const Tensor& values, const Tensor& rows) {
  return rows.defined() ? index_select(values, 0, rows) : values;
}

std::vector<Module> layers_of(const Module& network) {
  if (!network.is<Sequential>() || network.signature()) return {network};
  const auto layers = network.as<Sequential>();
  return {layers.begin(), layers.end()};
}

/// Features that do not fit the layer are refused too, since the layer has the message for them.
bool pays_to_distribute(const Module& layer, const std::vector<Feature>& features) {
  if (!layer.is<Linear>() || layer.signature() || layer.config().get<std::int64_t>("dim") != -1)
    return false;
  const Tensor weight = layer.as<Linear>().weight;
  std::int64_t width = 0;
  std::int64_t spared_width = 0;
  for (const auto& [values, rows] : features) {
    if (values.rank() != 2 || values.dtype() != weight.dtype()) return false;
    width += values.size(1);
    // An export must do the same at all sizes.
    if (rows.defined() && (ir::Trace::is_literal() || rows.size(0) > values.size(0)))
      spared_width += values.size(1);
  }
  // The rows that are picked become as wide as the output.
  return width == weight.size(1) && spared_width >= weight.size(0);
}

Tensor distribute(const Linear& layer, const std::vector<Feature>& features) {
  Shape widths;
  for (const Feature& feature : features) widths.push_back(feature.values.size(1));
  const std::vector<Tensor> weights = split(layer.weight, widths, 1);
  Tensor total =
      picked(linear(features[0].values, weights[0], if_any(layer.bias)), features[0].rows);
  for (std::size_t i = 1; i < features.size(); ++i) {
    total += picked(linear(features[i].values, weights[i]), features[i].rows);
  }
  return total;
}

}  // namespace

Tensor apply_to_features(const Module& network, std::vector<Feature> features) {
  std::erase_if(features, [](const Feature& feature) { return !feature.values.defined(); });
  const std::vector<Module> layers = layers_of(network);
  if (!layers.empty() && pays_to_distribute(layers[0], features)) {
    std::vector<Tensor> values{distribute(layers[0].as<Linear>(), features)};
    for (const Module& layer : std::span(layers).subspan(1)) values = layer.call(values);
    if (values.size() != 1) fail("a network must give one output, not {}", values.size());
    return values[0];
  }
  std::vector<Tensor> columns;
  columns.reserve(features.size());
  for (const auto& [values, rows] : features) columns.push_back(picked(values, rows));
  return network(concat(columns, 1));
}

}  // namespace glia::nn
