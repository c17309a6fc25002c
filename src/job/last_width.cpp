#include "job/last_width.hpp"

#include <glia/random.hpp>

#include "core/settings.hpp"
#include "nn/builtin.hpp"
#include "nn/signed.hpp"

#include <algorithm>

namespace glia::job {
namespace {

/// Gives each last layer that lacks a width the next of `widths`, and counts those in `open`.
/// Returns whether the layer has a last one at all, as an activation does not.
bool set_last_widths(Config& layer, const Shape& widths, std::size_t& open) {
  if (!nn::is_builtin(layer.type()) || !layer.contains("layers")) {
    if (!nn::has_option(layer.type(), "out")) return false;
    if (layer.contains("out")) return true;
    if (layer.kind() == Config::Kind::text)
      layer = Config{{"type", layer}}.set_origin(layer.origin());
    layer.set("out", open < widths.size() ? widths[open] : 1);
    ++open;
    return true;
  }
  std::vector<Config> children = layer["layers"].items();
  const bool is_chain = layer.type() != "branches" && layer.type() != "parallel";
  bool has_last = false;
  for (std::size_t i = 0; i < children.size() && !(is_chain && has_last); ++i)
    has_last |= set_last_widths(children[is_chain ? children.size() - 1 - i : i], widths, open);
  layer.set("layers", Config::list(children).set_origin(layer["layers"].origin()));
  return has_last;
}

/// How many numbers the network has to give for a target, at the sizes of the training data.
std::int64_t numbers_for(const Field& target) {
  std::int64_t count = 1 + std::ssize(nn::statistics_of(target));
  if (nn::meaning_of(target.loss) == Meaning::logits)
    count = std::max<std::int64_t>({std::ssize(target.classes), target.index_count, 1});
  for (std::size_t axis = 0; axis < target.shape.size(); ++axis)
    count *= typical_size(target, axis);
  return count;
}

}  // namespace

Config with_any_widths(Config network) {
  std::size_t open = 0;
  set_last_widths(network, {}, open);
  return network;
}

Config with_last_widths(const Config& network, const std::vector<TensorType>& inputs,
                        const Signature& signature) {
  const std::span<const Field> targets = targets_of(signature);
  const auto with = [&](const Shape& widths) {
    std::pair<Config, std::size_t> result{network, 0};
    set_last_widths(result.first, widths, result.second);
    return result;
  };
  const auto [narrow, open] = with({});
  Shape widths;
  for (const Port& port : signature.output_ports) {
    widths.push_back(0);
    for (const Field& target : targets)
      widths.back() += std::ranges::count(port.fields, target.name) * numbers_for(target);
  }
  for (std::size_t i = 0; signature.output_ports.empty() && i < targets.size(); ++i) {
    if (i == 0 || open > 1) widths.push_back(0);
    widths.back() += numbers_for(targets[i]);
  }
  if (open == 0 || targets.empty()) return network;
  if (open != widths.size())
    network.refuse("it is not clear which targets go with which last layer; give each its 'out'");
  try {
    const GeneratorScope apart{Generator()};
    const nn::Deferred without_weights;
    const std::vector<TensorType> outputs = nn::make_child("", narrow, inputs).outputs;
    for (std::size_t i = 0; outputs.size() == open && i < open; ++i)
      widths[i] = std::max<std::int64_t>(widths[i] / sample_shape(outputs[i].shape).numel(), 1);
  } catch (const Error&) {
    // A later layer needs more than one value, as one that unflattens them does.
  }
  return with(widths).first;
}

}  // namespace glia::job
