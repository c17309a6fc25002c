#include "signature/law.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "signature/grid.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia {
namespace {

using Total = Product::Total;

/// An output, unless it is written as "input.<name>" or is only an input.
std::optional<std::size_t> output_called(const std::string& name, const Signature& signature) {
  const std::span<const Field> targets = targets_of(signature);
  const auto found = std::ranges::find(targets, name, &Field::name);
  return found == targets.end() ? std::nullopt
                                : std::optional<std::size_t>(found - targets.begin());
}

Field variable_called(const std::string& name, const Signature& signature) {
  if (const auto output = output_called(name, signature)) return signature.outputs[*output];
  Names names = names_of(signature.inputs);
  if (std::ranges::count(names, name) > 0) return given_field(signature, name);
  constexpr std::string_view prefix = "input.";
  if (name.starts_with(prefix)) return given_field(signature, name.substr(prefix.size()));
  for (const Field& field : targets_of(signature)) names.push_back(field.name);
  fail<InputError>("the model has no input or target '{}'; {}", name, suggest(name, names));
}

bool is_one_number(const Field& field) { return without_unit_axes(field.shape).empty(); }

}  // namespace

std::string given_key(const std::string& input) { return "given." + input; }

Field given_field(const Signature& signature, const std::string& input) {
  const auto found = std::ranges::find(signature.inputs, input, &Field::name);
  if (found == signature.inputs.end()) {
    fail<InputError>("the model has no input '{}'; {}", input,
                     suggest(input, names_of(signature.inputs)));
  }
  Field field = *found;
  if (!signature.rollout || signature.rollout->history == 1 || field.shape.empty() ||
      !output_called(input, signature))
    return field;
  field.shape.erase(0);
  if (!field.axes.empty()) field.axes.erase(field.axes.begin());
  return field;
}

Law::Law(const Signature::Law& described, const Signature& signature) try : law(described) {
  if (!(law.penalty >= 0 && std::isfinite(law.penalty)))
    fail<InputError>("its penalty cannot be {}", law.penalty);
  const std::vector<Product> products = parse_equation(law.equation);
  std::optional<Field> frame;
  for (const Product& product : products) {
    is_pointwise &= product.total == Total::none;
    for (const Product::Factor& factor : product.factors) {
      const Field field = variable_called(factor.name, signature);
      if (!frame && output_called(factor.name, signature)) frame = field;
    }
  }
  if (!frame) fail<InputError>("it has none of the model's targets");
  is_pointwise &= !is_one_number(*frame);
  std::map<int, Shape> summed;
  for (const Product& product : products) {
    if (!is_pointwise) frame.reset();
    add_term(product, signature, frame);
    const Shape shape = frame ? without_unit_axes(frame->shape) : Shape();
    if (product.total == Total::sum &&
        summed.emplace(product.bracket, shape).first->second != shape)
      fail<InputError>("the terms of one sum differ in their axes; give each a sum of its own");
  }
  std::ranges::sort(outputs);
} catch (const InputError& error) {
  fail<InputError>("the law '{}', {}: {}", described.name, described.equation, error.what());
}

/// The frame is the variable over whose axes the term runs.
void Law::add_term(const Product& product, const Signature& signature,
                   std::optional<Field>& frame) {
  Term& term = terms_.emplace_back(Term{product.number, product.total});
  std::vector<Field> fields;
  for (const Product::Factor& factor : product.factors) {
    const Field& field = fields.emplace_back(variable_called(factor.name, signature));
    term.names.push_back(factor.name);
    if (field.kind == Kind::label || field.has_any_shape || field.rows != signature.outputs[0].rows)
      fail<InputError>("'{}' has no numbers of a known shape for each sample", factor.name);
    if (!is_pointwise && !factor.is_inside && !is_one_number(field))
      fail<InputError>("'{}' has several values in a sample, and so needs a sum(...)", factor.name);
    const std::optional<std::size_t> output = output_called(factor.name, signature);
    if (output && (term.output || factor.divides))
      fail<InputError>("it is not linear in the target '{}'", factor.name);
    if (output) term.output = output;
    if (output && std::ranges::count(outputs, *output) == 0) outputs.push_back(*output);
  }
  if (fields.empty()) return;
  const auto rank = [](const Field& field) { return field.shape.size(); };
  if (!frame)
    frame = term.output ? signature.outputs[*term.output] : std::ranges::max(fields, {}, rank);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    const bool is_output = output_called(product.factors[i].name, signature).has_value();
    const auto places = axes_along(field, *frame, identity_order(frame->shape.size()));
    const auto is_unit = [&](std::int64_t axis) { return field.shape[axis] == 1; };
    if (!places || !std::ranges::all_of(other_axes(field.shape, *places), is_unit) ||
        (is_output && (field.shape != frame->shape || !std::ranges::is_sorted(*places)))) {
      fail<InputError>("'{}' of shape {} does not lie along the axes of '{}' of shape {}{}",
                       field.name, field.shape, frame->name, frame->shape,
                       is_pointwise ? "; is a sum(...) missing?" : "");
    }
    if (is_output) continue;
    term.factors.push_back({given_key(field.name), product.factors[i].divides, *places});
    if (std::ranges::count(inputs, field.name) == 0) inputs.push_back(field.name);
  }
}

Tensor Law::coefficient(const Term& term, const Tensors& values, const TensorMap& given) const {
  const Tensor& any_output = values[outputs[0]];
  Tensor product = scalar(term.number, DType::float64, any_output.device());
  for (const Factor& factor : term.factors) {
    const Tensor x = squeeze(on_grid(given[factor.key].to(DType::float64), factor.places), 1);
    // Gaps go around the product, so that they put no NaN into gradients.
    const Tensor is_gap = logical_or(isnan(product), isnan(x));
    const Tensor a = where(is_gap, 1, product), b = where(is_gap, 1, x);
    product = where(is_gap, NAN, factor.divides ? a / b : a * b);
  }
  if (term.total != Total::mean || (product.rank() == 0 && !term.output)) return product;
  const Tensor counts = logical_not(isnan(elements(term, product, values))).to(DType::float64);
  return product / maximum(over(total(counts), counts), 1);
}

Tensor Law::elements(const Term& term, const Tensor& coefficient, const Tensors& values) {
  if (!term.output) return coefficient;
  const Tensor& output = values[*term.output];
  const Tensor is_gap = logical_or(isnan(coefficient), isnan(output));
  return where(is_gap, NAN, where(is_gap, 0, coefficient) * where(is_gap, 0, output));
}

std::string Law::complaint() const {
  return fmt::format(
      "no prediction can obey the law '{}', {}, beside the bounds and the other laws", law.name,
      law.equation);
}

Tensor Law::total(const Tensor& values) const {
  return is_pointwise || values.rank() < 2 ? values : sum(flatten(values, 1), 1);
}

Tensor Law::over(const Tensor& totals, const Tensor& output) const {
  Tensor spread = totals;
  while (spread.rank() < output.rank()) spread = unsqueeze(spread, -1);
  return spread;
}

Law::Tensors Law::terms(const Tensors& values, const TensorMap& given, bool skips_gaps) const {
  Tensors all;
  for (const Term& term : terms_) {
    Tensor own = elements(term, coefficient(term, values, given), values);
    if (skips_gaps && term.total != Total::none) own = where(isnan(own), 0, own);
    all.push_back(total(own));
  }
  return all;
}

Tensor Law::residual(const Tensors& values, const TensorMap& given, bool skips_gaps) const {
  const Tensors all = terms(values, given, skips_gaps);
  return std::accumulate(all.begin() + 1, all.end(), all[0]);
}

Tensor Law::squared_size(const Tensors& values, const TensorMap& given) const {
  Tensor all;
  for (const Term& term : terms_) {
    const Tensor own = total(square(elements(term, coefficient(term, values, given), values)));
    all = all.defined() ? all + own : own;
  }
  return all;
}

Law::Slopes Law::slopes(const Tensors& values, const TensorMap& given) const {
  Slopes all;
  for (const Term& term : terms_) {
    if (!term.output) continue;
    const Tensor factor = coefficient(term, values, given);
    const Tensor own = where(logical_or(isnan(factor), isnan(values[*term.output])), 0, factor);
    Tensor& slope = all[*term.output];
    slope = slope.defined() ? slope + own : own;
  }
  return all;
}

}  // namespace glia
