#include "io/blame.hpp"
#include "io/config_json.hpp"
#include "io/model_archive.hpp"

#include <glia/model_file.hpp>
#include <glia/nn/registry.hpp>

namespace glia {
namespace {

constexpr std::string_view ties_key = "glia.ties";
constexpr std::string_view optimizer_key = "glia.optimizer";
constexpr std::string_view optimizer_prefix = "optimizer/";

Archive weights_archive(const nn::State& state) {
  Archive archive{state.tensors};
  Config ties;
  for (const auto& [name, source] : state.ties) ties.set(name, source);
  if (!state.ties.empty()) archive.set_text(ties_key, io::to_json(ties));
  return archive;
}

nn::State model_state(const Archive& archive, const std::string& path) {
  nn::State state;
  for (const auto& [name, tensor] : archive.tensors) {
    if (!name.starts_with(optimizer_prefix)) state.tensors.set(name, tensor);
  }
  const Config ties = io::stored_config(archive, ties_key, path);
  for (const std::string& name : ties.keys()) {
    state.ties.emplace_back(name, ties.get<std::string>(name));
  }
  // Python's `safetensors.torch.save_model` notes each tie as a text of its own.
  for (const auto& [name, text] : archive.texts) {
    if (name.find('.') != std::string::npos && state.tensors.contains(text)) {
      state.ties.emplace_back(name, text);
    }
  }
  return state;
}

TensorMap optimizer_state(const Archive& archive) {
  TensorMap state;
  for (const auto& [name, tensor] : archive.tensors) {
    if (name.starts_with(optimizer_prefix)) state.set(name.substr(optimizer_prefix.size()), tensor);
  }
  return state;
}

}  // namespace

Config io::stored_config(const Archive& archive, std::string_view name, const std::string& path) {
  const std::string* text = archive.find_text(name);
  return text == nullptr ? Config() : config_from_json(*text, fmt::format("{}: {}", path, name));
}

Archive io::model_archive(const Config& architecture, const nn::State& state) {
  Archive archive = weights_archive(state);
  archive.set_text(architecture_key, to_json(architecture));
  return archive;
}

void io::load_weights(const nn::Module& model, const Archive& archive, const std::string& path) {
  blaming(path, [&] { model.load_state(model_state(archive, path)); });
}

nn::Module io::restore_model(const Archive& archive, const std::string& path) {
  const Config architecture = stored_config(archive, architecture_key, path);
  if (architecture.kind() == Config::Kind::null) {
    fail<InputError>(
        "{}: the file holds no architecture; describe the model, and load the weights into it",
        path);
  }
  nn::Module model =
      blaming(path, [&] { return nn::restore_module(architecture, model_state(archive, path)); });
  model.eval();
  return model;
}

void save(const nn::Module& model, const std::string& path) {
  save(io::model_archive(model.config(), model.state()), path);
}

void save(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  Archive archive = io::model_archive(model.config(), model.state());
  archive.set_text(optimizer_key, io::to_json(optimizer.config()));
  for (const auto& [name, tensor] : optimizer.state()) {
    archive.put(std::string(optimizer_prefix) + name, tensor);
  }
  save(archive, path);
}

void save_weights(const nn::Module& model, const std::string& path) {
  save(weights_archive(model.state()), path);
}

void load(const nn::Module& model, const std::string& path) {
  io::load_weights(model, load_archive(path), path);
}

void load(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  const Archive archive = load_archive(path);
  const Config saved = io::stored_config(archive, optimizer_key, path);
  if (saved.kind() == Config::Kind::null) fail<InputError>("{}: the file holds no optimizer", path);
  if (saved.type() != optimizer.type()) {
    fail<InputError>("{}: the file holds the state of {}, not of {}", path, saved.type(),
                     optimizer.type());
  }
  const nn::State before = model.state();
  io::load_weights(model, archive, path);
  try {
    io::blaming(path, [&] { optimizer.load_state(optimizer_state(archive)); });
  } catch (const Error&) {
    model.load_state(before);
    throw;
  }
}

nn::Module load_model(const std::string& path) {
  return io::restore_model(load_archive(path), path);
}

}  // namespace glia
