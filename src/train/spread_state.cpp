#include "train/spread_state.hpp"

#include "dist/agreement.hpp"
#include "optim/method.hpp"
#include "optim/shards.hpp"

#include <glia/ops/shaping.hpp>
#include <glia/text.hpp>

#include <charconv>
#include <numeric>
#include <set>

namespace glia {
namespace {

/// An entry of an optimizer's state, which may be that of one parameter: "3.exp_avg".
struct StateName {
  explicit StateName(const std::string& name) : rest(name) {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
    if (error != std::errc()) return;
    parameter = number;
    rest = end;
  }

  /// With so many parameters on the stages before this one.
  std::string in_whole(std::int64_t earlier) const {
    return parameter ? std::to_string(earlier + *parameter) + rest : rest;
  }

  std::optional<std::int64_t> parameter;
  std::string rest;
};

std::int64_t earlier_parameters(const Role& role, const optim::Optimizer& optimizer) {
  const Shape counts = dist::gather_numbers(role.stages, std::ssize(optimizer.parameters()));
  return std::accumulate(counts.begin(), counts.begin() + role.stages.rank(), std::int64_t{0});
}

const Tensor& stored_tensor(const TensorMap& whole, const std::string& name) {
  const Tensor* found = whole.find(name);
  if (found == nullptr) fail<InputError>("'{}' is missing", name);
  return *found;
}

}  // namespace

Archive broadcast_archive(const dist::Communicator& ranks, const Archive& roots, int root) {
  if (ranks.size() == 1) return roots;
  Config own = Config::table();
  for (const auto& [name, text] : roots.texts) own.set(name, text);
  const Config texts = config_from_json(dist::broadcast_text(ranks, to_json(own), root), "");
  Archive archive{ranks.broadcast(roots.tensors, root)};
  for (const std::string& name : texts.keys()) archive.set_text(name, texts.get<std::string>(name));
  return archive;
}

Archive gather_archives(const dist::Communicator& ranks, const Archive& own) {
  Archive whole = own;
  for (int rank = 1; rank < ranks.size(); ++rank) {
    const Archive part = broadcast_archive(ranks, own, rank);
    if (!ranks.is_root()) continue;
    for (const auto& [name, tensor] : part.tensors) {
      if (!whole.tensors.contains(name)) whole.tensors.set(name, tensor);
    }
    for (const auto& [name, text] : part.texts) {
      if (whole.find_text(name) == nullptr) whole.set_text(name, text);
    }
  }
  return whole;
}

Config frozen_parameters(const Role& role) {
  Archive own;
  for (const auto& [name, parameter] : role.model.named_parameters()) {
    if (!parameter.trainable()) own.set_text(name, "");
  }
  std::set<std::string> names;
  for (const auto& [name, text] : gather_archives(role.stages, own).texts) names.insert(name);
  return Config::list({names.begin(), names.end()});
}

TensorMap gather_optimizer_state(const Role& role, const optim::Optimizer& optimizer) {
  const std::int64_t earlier = earlier_parameters(role, optimizer);
  const std::optional<dist::Communicator> shards = optim::Method::of(optimizer).shard_ranks();
  Archive own;
  for (auto [name, value] : optimizer.state()) {
    const StateName entry(name);
    if (entry.parameter && shards) {
      const std::vector<Tensor> parts = shards->gather(value);
      if (!shards->is_root()) continue;
      value = reshape(concat(parts), optimizer.parameters()[*entry.parameter].shape());
    }
    own.tensors.set(entry.in_whole(earlier), value);
  }
  return role.replicas.is_root() ? gather_archives(role.stages, own).tensors : TensorMap();
}

void load_own_state(const Role& role, const optim::Optimizer& optimizer, const TensorMap& whole) {
  const std::int64_t earlier = earlier_parameters(role, optimizer);
  std::optional<optim::Shards> shards;
  if (const auto ranks = optim::Method::of(optimizer).shard_ranks()) {
    shards.emplace(optimizer.parameters(), *ranks);
  }
  TensorMap own;
  for (const std::string& name : optimizer.state().names()) {
    const StateName entry(name);
    const Tensor value = stored_tensor(whole, entry.in_whole(earlier));
    own.set(name, entry.parameter && shards ? shards->own_part(*entry.parameter, value) : value);
  }
  optimizer.load_state(own);
}

void load_own_weights(const nn::Module& model, const nn::State& whole) {
  nn::State own = model.state();
  for (const std::string& name : own.tensors.names()) {
    own.tensors.set(name, stored_tensor(whole.tensors, name));
  }
  for (auto& [path, signature] : own.signatures) {
    for (const auto& stored : whole.signatures) {
      if (stored.first == path) signature = stored.second;
    }
  }
  model.load_state(own);
}

}  // namespace glia
