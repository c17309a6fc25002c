#include <glia/model_file.hpp>
#include <glia/nn/registry.hpp>
#include <glia/text.hpp>

#include "io/architecture.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "nn/modes.hpp"
#include "nn/signed.hpp"

#include <algorithm>
#include <filesystem>

namespace glia {
namespace {

constexpr std::string_view ties_key = "glia.ties";
constexpr std::string_view children_key = "glia.child_signatures";

Archive weights_archive(const nn::State& state) {
  Archive archive{state.tensors};
  Config ties;
  for (const auto& [name, source] : state.ties) ties.set(name, source);
  if (!state.ties.empty()) archive.set_text(ties_key, to_json(ties));
  Config children;
  for (const auto& [path, signature] : state.signatures) {
    if (path.empty()) io::store_signature(archive, *signature);
    if (!path.empty()) children.set(path, signature->to_config());
  }
  if (children != Config()) archive.set_text(children_key, to_json(children));
  return archive;
}

nn::State network_state(const Archive& archive, const std::string& path) {
  nn::State state;
  for (const auto& [name, tensor] : archive.tensors) {
    if (name.starts_with(io::optimizer_prefix) || name.starts_with(io::training_prefix)) continue;
    state.tensors.set(name, tensor);
  }
  state.ties = io::stored_ties(archive, path);
  state.signatures = io::child_signatures(archive, path);
  // Python's `safetensors.torch.save_model` notes each tie as a text of its own.
  for (const auto& [name, text] : archive.texts) {
    if (name.find('.') != std::string::npos && state.tensors.contains(text)) {
      state.ties.emplace_back(name, text);
    }
  }
  return state;
}

nn::State model_state(const Archive& archive, const std::string& path) {
  nn::State state = network_state(archive, path);
  if (std::optional<Signature> signature = io::stored_signature(archive, path))
    state.signatures.emplace_back("", std::make_shared<const Signature>(std::move(*signature)));
  return state;
}

/// In a whole model's file, a module without a signature worked on the data as they were.
void require_no_new_normalization(const nn::Module& model, const nn::State& state) {
  for (const auto& [path, module] : model.named_modules()) {
    const auto is_own = [&own = path](const auto& stored) { return stored.first == own; };
    if (!module.signature() || std::ranges::any_of(state.signatures, is_own)) continue;
    const Codec& codec = nn::codec_of(module);
    if (codec.is_fitted() &&
        have_same_transforms(codec.signature, {.missing = codec.signature.missing})) {
      continue;
    }
    fail<InputError>(
        "these weights work on values as they are, but the signature of {} normalises them. Use "
        "load_model. To take them all the same, load a file from save_weights",
        path.empty() ? "the model" : fmt::format("the module '{}'", path));
  }
}

void assign_state(const nn::Module& model, const nn::State& state, const Archive& archive,
                  const std::string& path) {
  io::blaming(path, [&] {
    const Config stored = io::stored_config(archive, io::architecture_key, path);
    if (stored == Config()) return model.load_state(state);
    require_no_new_normalization(model, state);
    const std::string difference = io::find_difference(stored, model.without_signature().config());
    if (difference.empty()) return model.load_state(state);
    // A list of the weights that do not fit says more.
    model.clone().load_state(state);
    fail<InputError>(
        "{}, so the weights would give other results. To take them all the same, load a file "
        "from save_weights",
        difference);
  });
}

}  // namespace

TensorMap io::under(std::string_view prefix, const TensorMap& tensors) {
  TensorMap found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found.set(name.substr(prefix.size()), tensor);
  }
  return found;
}

void io::add_under(std::string_view prefix, const TensorMap& added, TensorMap& tensors) {
  for (const auto& [name, tensor] : added) tensors.set(std::string(prefix) + name, tensor);
}

Config io::stored_config(const Archive& archive, std::string_view name, const std::string& path) {
  const std::string* text = archive.find_text(name);
  return text == nullptr ? Config() : config_from_json(*text, fmt::format("{}: {}", path, name));
}

nn::Named<std::string> io::stored_ties(const Archive& archive, const std::string& path) {
  nn::Named<std::string> ties;
  const Config table = stored_config(archive, ties_key, path);
  for (const std::string& name : table.keys())
    ties.emplace_back(name, table.get<std::string>(name));
  return ties;
}

std::optional<Signature> io::stored_signature(const Archive& archive, const std::string& path) {
  if (archive.find_text(signature_key) == nullptr) return {};
  return blaming(
      path, [&] { return Signature::from_config(stored_config(archive, signature_key, path)); });
}

nn::Named<std::shared_ptr<const Signature>> io::child_signatures(const Archive& archive,
                                                                 const std::string& path) {
  nn::Named<std::shared_ptr<const Signature>> signatures;
  const Config table = stored_config(archive, children_key, path);
  for (const std::string& name : table.keys())
    signatures.emplace_back(name, std::make_shared<Signature>(Signature::from_config(table[name])));
  return signatures;
}

void io::store_signature(Archive& archive, const Signature& signature) {
  archive.set_text(signature_key, to_json(signature.to_config()));
}

Archive io::model_archive(const Config& config, const nn::State& state) {
  Archive archive = weights_archive(state);
  archive.set_text(architecture_key, to_json(without_keys(config, {"signature"})));
  if (const Config* signature = config.find("signature")) {
    archive.set_text(signature_key, to_json(*signature));
  }
  return archive;
}

std::string io::model_path(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return path;
  const std::filesystem::path file = std::filesystem::path(path) / "model.safetensors";
  if (std::filesystem::exists(file, error)) return file;
  refuse_foreign_folder(path);
  fail<InputError>("{} is a folder without a model.safetensors; name the model file in it", path);
}

Archive io::read_model_archive(Source& source) {
  return migrated(read_checked_archive(source), source.name());
}

Archive io::read_model_archive(const std::string& path) {
  std::error_code error;
  if (std::filesystem::exists(std::filesystem::path(path) / "config.json", error)) {
    return read_model_folder(path);
  }
  InputFile file(model_path(path));
  return read_model_archive(file);
}

void io::load_weights(const nn::Module& model, const Archive& archive, const std::string& path) {
  assign_state(model.without_signature(), network_state(archive, path), archive, path);
}

nn::Module io::restore_model(const Archive& archive, const std::string& path) {
  const Config config = stored_config(archive, architecture_key, path);
  if (config == Config()) {
    fail<InputError>(
        "{}: the file holds no architecture; describe the model, and load the weights into it",
        path);
  }
  nn::Module model =
      blaming(path, [&] { return nn::restore_module(config, model_state(archive, path)); });
  nn::rest(model);
  return model;
}

void save(const nn::Module& model, const std::string& path) {
  save(io::model_archive(model.config(), model.state()), path);
}

void save(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  Archive archive = io::model_archive(model.config(), model.state());
  io::store_optimizer(archive, optimizer, model);
  save(archive, path);
}

void save_weights(const nn::Module& model, const std::string& path) {
  save(weights_archive(model.state()), path);
}

void load(const nn::Module& model, const std::string& path) {
  const Archive archive = io::read_model_archive(path);
  assign_state(model, model_state(archive, path), archive, path);
}

void load(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  const Archive archive = io::read_model_archive(path);
  const nn::State before = [&] {
    const nn::Deferred weights_may_be_absent;
    return model.state();
  }();
  assign_state(model, model_state(archive, path), archive, path);
  try {
    io::load_optimizer(model, optimizer, archive, path);
  } catch (const Error&) {
    const nn::Deferred weights_may_be_absent;
    model.load_state(before);
    throw;
  }
}

nn::Module load_model(const std::string& path) {
  return io::restore_model(io::read_model_archive(path), path);
}

}  // namespace glia
