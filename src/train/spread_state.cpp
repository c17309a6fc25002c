#include "train/spread_state.hpp"

#include "dist/agreement.hpp"

#include <glia/text.hpp>

#include <set>

namespace glia {
namespace {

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

Config of_all_stages(const Role& role, const std::vector<std::string>& own) {
  Archive listed;
  for (const std::string& name : own) listed.set_text(name, "");
  std::set<std::string> names;
  for (const auto& [name, text] : gather_archives(role.stages, listed).texts) names.insert(name);
  return Config::list({names.begin(), names.end()});
}

Config frozen_parameters(const Role& role) {
  std::vector<std::string> own;
  for (const auto& [name, parameter] : role.model.named_parameters()) {
    if (!parameter.trainable()) own.push_back(name);
  }
  return of_all_stages(role, own);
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
