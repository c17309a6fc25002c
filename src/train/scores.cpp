#include "train/scores.hpp"

#include "dist/agreement.hpp"

#include <algorithm>

namespace glia {

void Losses::add(Losses more) {
  const auto names = [](const Losses& loss) {
    std::vector<std::string> all;
    for (const auto& [name, mean] : loss.terms) all.push_back(name);
    return quoted_list(all);
  };
  // The new terms give the order, which a checkpoint does not keep.
  for (auto& [name, mean] : more.terms) {
    if (terms.empty()) break;
    const auto own = std::ranges::find(terms, name, &std::pair<std::string, WeightedMean>::first);
    if (own == terms.end() || terms.size() != more.terms.size()) {
      dist::fail_together<Error>(
          "the objective's terms were {}, and are now {}; they must stay the same within an epoch",
          names(*this), names(more));
    }
    mean = {own->second.sum + mean.sum, own->second.weight + mean.weight};
  }
  terms = std::move(more.terms);
}

double Losses::total() const {
  double sum = 0;
  for (const auto& [name, mean] : terms) sum += mean.value();
  return sum;
}

nn::Named<double> Losses::named_terms() const {
  nn::Named<double> named;
  for (const auto& [name, mean] : terms) {
    if (!name.empty()) named.emplace_back(name, mean.value());
  }
  return named;
}

void Losses::require_weight(std::string_view part) const {
  for (const auto& [name, mean] : terms) {
    if (mean.weight != 0) continue;
    dist::fail_together(
        "every target{} in the {} data is missing, masked or of weight 0, so there is no {} loss",
        name.empty() ? "" : fmt::format(" of '{}'", name), part, part);
  }
}

}  // namespace glia
