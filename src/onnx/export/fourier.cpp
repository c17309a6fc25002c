#include "ops/fourier.hpp"

#include "onnx/export/primitives.hpp"

#include <functional>

namespace glia::onnx {

/// "DFT" has the parts on a last axis. Its inverse has a scale of its own, so that is written as
/// the conjugate of the conjugate's transform.
std::vector<Wire> write_fourier(Wiring& wiring, const Twins& node,
                                const std::vector<Wire>& inputs) {
  Writer& writer = wiring.writer;
  const bool is_inverse = node.first().attributes.as<ir::Fourier>().is_inverse;
  const auto conjugated = [&](const std::string& name, std::size_t part) {
    return is_inverse && part == 1 ? writer.emit("Neg", {name}) : name;
  };
  const Size length = wiring.sizes.fit(node.series<ir::Fourier>(std::mem_fn(&ir::Fourier::length)));
  // The sizes of spectra are made of these.
  for (const Size& size : {length / 2, length / 2 + 1, (length + 1) / 2}) wiring.sizes.note(size);
  const Size zero = length.like(0), padding = length - wiring.sizes.fit(inputs[0].shape[1]);
  Names parts;
  for (const Wire& input : inputs) {
    const std::string padded = conjugated(wiring.pad(input, 1, zero, padding).name, parts.size());
    parts.push_back(writer.emit("Unsqueeze", {padded, writer.integers({3})}));
  }
  // In float32, ONNX Runtime loses two digits at lengths that are no power of two.
  const DType dtype = inputs[0].dtype;
  const std::string signal =
      writer.cast(writer.emit("Concat", parts, {{"axis", 3}}), dtype, DType::float64);
  Wire spectrum{writer.cast(writer.emit("DFT", {signal}, {{"axis", 1}}), DType::float64, dtype),
                dtype,
                {inputs[0].shape[0], length.values, inputs[0].shape[2], wiring.fixed(2)}};
  spectrum = wiring.slice(spectrum, 1, zero, wiring.sizes.fit(node.shape(0)[1]));
  std::vector<double> scales;
  for (const ir::Node* twin : node.nodes)
    scales.push_back(twin->attributes.as<ir::Fourier>().scale);
  if (scales != std::vector<double>(scales.size(), 1))
    spectrum.name = writer.emit("Mul", {spectrum.name, wiring.sizes.real(scales, dtype)});
  std::vector<Wire> results;
  for (std::size_t part = 0; part < node.first().outputs.size(); ++part) {
    const std::string values =
        writer.emit("Gather", {spectrum.name, writer.number(part, DType::int64)}, {{"axis", 3}});
    results.push_back({conjugated(values, part), dtype, node.shape(part)});
  }
  return results;
}

}  // namespace glia::onnx
