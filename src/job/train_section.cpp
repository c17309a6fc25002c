#include "job/train_section.hpp"

#include "core/fail.hpp"
#include "core/precision.hpp"
#include "job/job_file.hpp"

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

optim::Optimizer read_optimizer(const Config& train, const std::vector<Parameter>& parameters,
                                const Config& usual) {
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
  optim::Optimizer optimizer = optim::make_optimizer(config, parameters);
  if (optimizer.needs_objective() && train.get<double>("clip_norm", 0) > 0) {
    train["clip_norm"].refuse(fmt::format(
        "{} needs the true gradients, so it cannot go with clip_norm", optimizer.type()));
  }
  return optimizer;
}

}  // namespace glia::job
