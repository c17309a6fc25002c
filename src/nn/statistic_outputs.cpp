// The outputs that a loss adds to those of its target.
#include <glia/nn/losses.hpp>

#include "core/fail.hpp"
#include "nn/signed.hpp"
#include "signature/units.hpp"

#include <algorithm>

namespace glia::nn {

bool has_statistics(const Config& loss) {
  return loss != Config() &&
         (loss.type() == "gaussian_nll" || loss.type() == "crps" || loss.type() == "quantiles");
}

std::vector<Field> statistics_of(const Field& target) {
  if (!has_statistics(target.loss) || target.statistic != Statistic::value) return {};
  Field derived = target;
  derived.target = target.name;
  if (target.loss.type() != "quantiles") {
    if (Transform(target).is_monotonic()) {
      fail<InputError>(
          "'{}' has a transform, so a normal distribution gives no spread in its own units; use "
          "the "
          "loss \"quantiles\"",
          target.name);
    }
    derived.name += "_spread";
    derived.statistic = Statistic::spread;
    derived.lower = derived.upper = std::nullopt;
    derived.increment_of.clear();
    derived.units = step_of(target.units);
    return {derived};
  }
  std::vector<Field> all;
  derived.statistic = Statistic::quantile;
  for (const double level : make_loss(target.loss).config().get<std::vector<double>>("levels")) {
    derived.name = fmt::format("{}_q{:02g}", target.name, 100 * level);
    derived.loss = Loss::quantile(level).config();
    if (level != 0.5) all.push_back(derived);
  }
  return all;
}

void add_statistics(Signature& signature) {
  for (Port& port : signature.output_ports) {
    for (const std::string& name : Names(port.fields)) {
      const auto target = std::ranges::find(signature.outputs, name, &Field::name);
      if (target == signature.outputs.end()) continue;
      for (const Field& field : statistics_of(*target)) {
        const auto known = std::ranges::find(signature.outputs, field.name, &Field::name);
        if (known == signature.outputs.end() || known->target != field.target)
          signature.outputs.push_back(field);
        if (std::ranges::count(port.fields, field.name) == 0) port.fields.push_back(field.name);
      }
    }
  }
}

}  // namespace glia::nn
