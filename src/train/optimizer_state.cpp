#include "train/optimizer_state.hpp"

#include "dist/agreement.hpp"
#include "io/checksum.hpp"
#include "io/model_archive.hpp"
#include "ir/views.hpp"
#include "optim/method.hpp"
#include "optim/shards.hpp"
#include "train/spread_state.hpp"

#include <glia/compile.hpp>
#include <glia/ops/shaping.hpp>

#include <charconv>
#include <numeric>
#include <unordered_map>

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

/// An entry in its whole shape, on the first of the ranks that share it.
Tensor unsharded(const optim::Optimizer& optimizer, const std::string& name, const Tensor& own) {
  const optim::Method& method = optim::Method::of(optimizer);
  if (method.shards() == nullptr || !StateName(name).parameter) return own;
  const std::vector<Tensor> parts = method.shards()->ranks().gather(reshape(own, {own.numel()}));
  return parts.empty() ? own : reshape(concat(parts), method.whole_shape(name));
}

TensorMap state_of_all_stages(const Role& role, const optim::Optimizer& optimizer) {
  const std::int64_t earlier = earlier_parameters(role, optimizer);
  Archive own;
  for (auto [name, value] : optimizer.state()) {
    if (name == optim::skipped_name) {
      const std::vector<Tensor> parts = role.stages.gather(value);
      if (!parts.empty()) value = concat(parts);
    }
    own.tensors.set(StateName(name).in_whole(earlier), unsharded(optimizer, name, value));
  }
  return role.replicas.is_root() ? gather_archives(role.stages, own).tensors : TensorMap();
}

/// The root asks for each entry when the file needs it, and ends with an empty name.
void save_from_shards(const Role& role, const optim::Optimizer& optimizer, Archive& archive,
                      const std::string& path) {
  const TensorMap own = optimizer.state();
  const auto ask = [&](std::string_view name) { return dist::broadcast_text(role.world, name); };
  if (!role.world.is_root()) {
    for (std::string name; !(name = ask("")).empty();) unsharded(optimizer, name, own[name]);
    return;
  }
  TensorMap outline;
  for (const auto& [name, value] : own) {
    outline.set(name,
                StateName(name).parameter
                    ? placeholder({optim::Method::of(optimizer).whole_shape(name), value.dtype()})
                    : value);
  }
  io::store_optimizer(archive, optimizer, outline, &role.model);
  io::save_fetching(std::move(archive), path, [&](const std::string& stored_name) {
    const std::string name = ask(stored_name.substr(io::optimizer_prefix.size()));
    return unsharded(optimizer, name, own[name]);
  });
  ask("");
}

}  // namespace

void save_with_optimizer(const Role& role, const optim::Optimizer& optimizer, Archive archive,
                         const std::string& path) {
  const bool has_one_stage = role.stages.size() == 1;
  if (has_one_stage && optim::Method::of(optimizer).shards() != nullptr) {
    return save_from_shards(role, optimizer, archive, path);
  }
  const TensorMap state = state_of_all_stages(role, optimizer);
  if (!role.world.is_root()) return;
  io::store_optimizer(archive, optimizer, state, has_one_stage ? &role.model : nullptr);
  save(archive, path);
}

void load_own_state(const Role& role, const optim::Optimizer& optimizer, const TensorMap& whole) {
  const std::int64_t earlier = earlier_parameters(role, optimizer);
  const optim::Shards* shards = optim::Method::of(optimizer).shards();
  std::unordered_map<std::string, std::string> own_names;
  for (const std::string& name : optimizer.state().names())
    own_names[StateName(name).in_whole(earlier)] = name;

  TensorMap own;
  const std::int64_t count = dist::gather_numbers(role.world, std::ssize(whole))[0];
  for (std::int64_t i = 0; i < count; ++i) {
    const TensorMap::Entry sent = role.world.is_root() ? whole.begin()[i] : TensorMap::Entry();
    const auto found = own_names.find(dist::broadcast_text(role.world, sent.first));
    Tensor value = role.world.broadcast(sent.second);
    if (found == own_names.end()) continue;
    const std::string& name = found->second;
    if (name == optim::skipped_name) {
      value = ir::copy(slice(value, 0, earlier, earlier + std::ssize(optimizer.parameters())));
    } else if (const auto parameter = StateName(name).parameter; parameter && shards != nullptr) {
      value = ir::copy(shards->own_part(*parameter, value));
    }
    own.set(name, value);
  }
  optimizer.load_state(own);
}

}  // namespace glia
