#include "io/blame.hpp"
#include "io/config_json.hpp"
#include "io/model_archive.hpp"

#include <glia/model_file.hpp>
#include <glia/nn/registry.hpp>

namespace glia {
namespace {

constexpr std::string_view ties_key = "glia.ties";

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
    if (name.starts_with(io::optimizer_prefix) || name.starts_with(io::training_prefix)) continue;
    state.tensors.set(name, tensor);
  }
  state.ties = io::stored_ties(archive, path);
  // Python's `safetensors.torch.save_model` notes each tie as a text of its own.
  for (const auto& [name, text] : archive.texts) {
    if (name.find('.') != std::string::npos && state.tensors.contains(text)) {
      state.ties.emplace_back(name, text);
    }
  }
  return state;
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
  archive.set_text(io::optimizer_key, io::to_json(optimizer.config()));
  io::add_under(io::optimizer_prefix, optimizer.state(), archive.tensors);
  save(archive, path);
}

void save_weights(const nn::Module& model, const std::string& path) {
  save(weights_archive(model.state()), path);
}

void load(const nn::Module& model, const std::string& path) {
  io::load_weights(model, io::read_model_archive(path), path);
}

void load(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  const Archive archive = load_archive(path);
  const Config saved = io::stored_config(archive, io::optimizer_key, path);
  if (saved.kind() == Config::Kind::null) fail<InputError>("{}: the file holds no optimizer", path);
  if (saved.type() != optimizer.type()) {
    fail<InputError>("{}: the file holds the state of {}, not of {}", path, saved.type(),
                     optimizer.type());
  }
  const nn::State before = model.state();
  io::load_weights(model, archive, path);
  try {
    io::blaming(path,
                [&] { optimizer.load_state(io::under(io::optimizer_prefix, archive.tensors)); });
  } catch (const Error&) {
    model.load_state(before);
    throw;
  }
}

nn::Module load_model(const std::string& path) {
  return io::restore_model(io::read_model_archive(path), path);
}

}  // namespace glia
