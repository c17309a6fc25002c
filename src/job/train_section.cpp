#include "job/train_section.hpp"

#include "core/fail.hpp"
#include "core/precision.hpp"
#include "io/architecture.hpp"
#include "job/job_file.hpp"
#include "nn/module_state.hpp"

namespace glia::job {

std::optional<DType> read_dtype(const Config& train) {
  if (!train.contains("dtype")) return {};
  return train["dtype"].choice({"float32", "float64"}) == 0 ? DType::float32 : DType::float64;
}

Precision read_precision(const Config& train, DType weights) {
  const Config* precision = train.find("precision");
  if (precision == nullptr) return Precision::full;
  const auto chosen = static_cast<Precision>(precision->choice(precision_names()));
  if (chosen != Precision::full && weights != DType::float32) {
    precision->refuse(
        fmt::format("{} products need float32 weights, not {}", name_of(chosen), weights));
  }
  return chosen;
}

std::vector<optim::Group<Config>> read_groups(const Config& train, const nn::Module& model,
                                              bool is_stage) {
  std::vector<optim::Group<Config>> groups;
  if (!train.contains("groups")) return groups;
  for (const Config& table : one_or_many(train["groups"])) {
    if (!table.contains("parameters")) table.refuse("a group must be a table with 'parameters'");
    optim::Group<Config>& group = groups.emplace_back();
    group.options = io::without_keys(table, {"parameters"});
    const std::vector<Config> patterns = one_or_many(table["parameters"]);
    std::vector<bool> has_matched(patterns.size(), is_stage);
    for (const auto& [path, parameter] : model.named_parameters()) {
      bool is_member = false;
      for (std::size_t i = 0; i < patterns.size(); ++i) {
        if (nn::matches(patterns[i].as<std::string>(), path)) has_matched[i] = is_member = true;
      }
      if (is_member) group.parameters.push_back(parameter);
    }
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (has_matched[i]) continue;
      patterns[i].refuse(fmt::format("no parameter matches {}", to_string(patterns[i])));
    }
  }
  return groups;
}

optim::Optimizer read_optimizer(const Config& train, const std::vector<Parameter>& parameters,
                                const Config& usual,
                                const std::vector<optim::Group<Config>>& groups) {
  Config config = value_or(train, "optimizer", usual);
  if (config.kind() == Config::Kind::text) {
    config = Config{{"type", config}}.set_origin(config.origin());
  }
  if (const Config* lr = train.find("lr")) {
    at_least<double>(train, "lr", 0, 0);
    if (train.contains("optimizer") && config.contains("lr"))
      lr->refuse("'lr' is given here and in 'optimizer'; keep one");
    config.set("lr", *lr);
  }
  optim::Optimizer optimizer = optim::make_optimizer(config, parameters, groups);
  if (optimizer.needs_objective() && train.get<double>("clip_norm", 0) > 0) {
    train["clip_norm"].refuse(fmt::format(
        "{} needs the true gradients, so it cannot go with clip_norm", optimizer.type()));
  }
  return optimizer;
}

}  // namespace glia::job
