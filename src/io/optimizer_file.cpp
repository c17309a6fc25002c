// An optimizer in a model file.
#include <glia/autodiff.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/text.hpp>

#include "io/architecture.hpp"
#include "io/blame.hpp"
#include "io/model_archive.hpp"
#include "ir/named_cells.hpp"
#include "optim/method.hpp"
#include "signature/fields.hpp"

#include <algorithm>
#include <unordered_map>

namespace glia::io {
namespace {

/// The state goes by the parameters' positions, and this text says which they are.
constexpr std::string_view optimized_key = "glia.optimized";
constexpr std::string_view shard_key = "glia.optimizer_shard";

/// Empty if the optimizer has the whole state.
std::string shard_of(const optim::Optimizer& optimizer) {
  const std::optional<dist::Communicator> ranks = optim::Method::of(optimizer).shard_ranks();
  return ranks ? fmt::format("rank {} of {}", ranks->rank(), ranks->size()) : "";
}

/// In the optimizer's order. A parameter that is not the model's has an empty name.
Config optimized_names(const nn::Module& model, const optim::Optimizer& optimizer) {
  std::unordered_map<const void*, std::string> name_of;
  for (const auto& [name, parameter] : model.named_parameters())
    name_of.emplace(parameter.id(), name);
  Config names = Config::list();
  for (const Parameter& parameter : optimizer.parameters())
    names.push_back(name_of[parameter.id()]);
  return names;
}

void require_same_names(const std::vector<Config>& stored, const std::vector<Config>& own) {
  if (stored.size() != own.size()) {
    fail<InputError>("the stored optimizer had {} parameters, and this one has {}", stored.size(),
                     own.size());
  }
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (stored[i] == own[i]) continue;
    fail<InputError>("parameter {} of the stored optimizer was {}, and this one's is {}", i,
                     to_string(stored[i]), to_string(own[i]));
  }
}

Config description_in(const Archive& archive, const std::string& path) {
  Config description = stored_config(archive, optimizer_key, path);
  if (description == Config()) fail<InputError>("{}: the file holds no optimizer", path);
  return description;
}

}  // namespace

std::vector<std::string> frozen_parts(const nn::Module& model) {
  Names patterns;
  for (const auto& [path, parameter] : model.named_parameters()) {
    if (!parameter.trainable()) patterns.push_back(path);
  }
  for (const auto& [path, module] : model.named_modules()) {
    if (!path.empty() && module.frozen() && module.parameters().empty())
      patterns.push_back(path + ".*");
  }
  std::ranges::sort(patterns);
  return patterns;
}

nn::Named<Cell> outside_parameters(const nn::Module& model, const optim::Optimizer& optimizer) {
  const Config names = optimized_names(model, optimizer);
  nn::Named<Cell> outside;
  for (std::size_t i = 0; i < names.items().size(); ++i) {
    if (names.items()[i] != "") continue;
    outside.emplace_back(fmt::format("{}parameters/{}", training_prefix, outside.size()),
                         optimizer.parameters()[i]);
  }
  return outside;
}

TensorMap values_of(const nn::Named<Cell>& cells) {
  const NoGrad no_history;
  TensorMap values;
  for (const auto& [name, cell] : cells) values.set(name, cell.value());
  return values;
}

void load_outside_parameters(const nn::Module& model, const optim::Optimizer& optimizer,
                             const TensorMap& tensors) {
  nn::Named<Cell> cells = outside_parameters(model, optimizer);
  std::erase_if(cells, [&](const auto& named) { return !tensors.contains(named.first); });
  TensorMap values;
  for (const auto& [name, cell] : cells) values.set(name, tensors[name]);
  assign_all(cells, values, "optimizer's parameters outside the model");
}

void store_optimizer(Archive& archive, const optim::Optimizer& optimizer, const TensorMap& state,
                     const nn::Module* model) {
  const optim::Method& method = optim::Method::of(optimizer);
  const Config description = method.describe();
  archive.set_text(
      optimizer_key,
      to_json(model != nullptr ? description : without_keys(description, {"group_of"})));
  if (method.usage.settings != Config())
    archive.set_text(settings_key, to_json(method.usage.settings));
  add_under(optimizer_prefix, state, archive.tensors);
  if (model == nullptr) return;
  archive.set_text(optimized_key, to_json(optimized_names(*model, optimizer)));
  add_under("", values_of(outside_parameters(*model, optimizer)), archive.tensors);
}

void store_optimizer(Archive& archive, const optim::Optimizer& optimizer, const nn::Module& model) {
  store_optimizer(archive, optimizer, optimizer.state(), &model);
  archive.set_text(frozen_key, to_json(text_list(frozen_parts(model))));
  if (const std::optional<Generator>& generator = optim::Method::of(optimizer).usage.generator)
    archive.tensors.set(random_name, unsqueeze(generator->state(), 0));
  if (const std::string shard = shard_of(optimizer); !shard.empty())
    archive.set_text(shard_key, shard);
}

void copy_optimizer(const Archive& from, Archive& to) {
  for (const std::string_view key : {optimizer_key, optimized_key, shard_key}) {
    if (const std::string* text = from.find_text(key)) to.set_text(key, *text);
  }
  add_under(optimizer_prefix, under(optimizer_prefix, from.tensors), to.tensors);
}

Config stored_optimizer(const Archive& archive, const std::string& path) {
  return optim::options_in(stored_config(archive, optimizer_key, path));
}

void load_optimizer(const nn::Module& model, const optim::Optimizer& optimizer,
                    const Archive& archive, const std::string& path) {
  const Config description = description_in(archive, path);
  const Config names = stored_config(archive, optimized_key, path);
  if (const std::string* shard = archive.find_text(shard_key);
      shard && *shard != shard_of(optimizer)) {
    fail<InputError>(
        "{}: the file holds only the share of {} in the optimizer's state; give each rank a file "
        "of its own, or use the checkpoints of `train`, which hold the whole",
        path, *shard);
  }
  const TensorMap state = under(optimizer_prefix, archive.tensors);
  blaming(path, [&] {
    const Config own = optimized_names(model, optimizer);
    // With another count of parameters, a list of the state that does not fit says more.
    const bool is_listed =
        state.size() > 2 && names != Config() && names.items().size() != own.items().size();
    if (names != Config() && !is_listed) require_same_names(names.items(), own.items());
    const Config settings = stored_config(archive, settings_key, path);
    const TensorMap before = values_of(outside_parameters(model, optimizer));
    optim::Method& method = optim::Method::of(optimizer);
    try {
      load_outside_parameters(model, optimizer, archive.tensors);
      method.restore(description, state);
    } catch (const Error&) {
      load_outside_parameters(model, optimizer, before);
      throw;
    }
    if (method.usage.settings == Config()) method.usage.settings = settings;
  });
}

optim::Optimizer restore_optimizer(const nn::Module& model, const Archive& archive,
                                   const std::string& path) {
  const Config description = description_in(archive, path);
  if (archive.tensors.contains("optimizer/lr.1") && !description.contains("group_of")) {
    fail<InputError>(
        "{}: the stored optimizer had groups of parameters, which the file does not list; name an "
        "optimizer to go on with",
        path);
  }
  const Config names = stored_config(archive, optimized_key, path);
  optim::Optimizer optimizer = blaming(path, [&] {
    if (names == Config())
      return optim::make_optimizer(optim::options_in(description), model.parameters());
    std::vector<Parameter> parameters;
    for (const Config& name : names.items()) {
      if (name == "") {
        fail<InputError>(
            "the stored optimizer had parameters that are not the model's; name an "
            "optimizer to go on with");
      }
      parameters.push_back(model.parameter(name.as<std::string>()));
    }
    return optim::make_optimizer(optim::options_in(description), parameters);
  });
  load_optimizer(model, optimizer, archive, path);
  return optimizer;
}

}  // namespace glia::io
