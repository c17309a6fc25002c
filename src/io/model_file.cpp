#include <glia/model_file.hpp>
#include <glia/nn/registry.hpp>
#include <glia/text.hpp>

#include "io/architecture.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "signature/codec.hpp"

#include <filesystem>

namespace glia {
namespace {

constexpr std::string_view ties_key = "glia.ties";

Archive weights_archive(const nn::State& state) {
  Archive archive{state.tensors};
  Config ties;
  for (const auto& [name, source] : state.ties) ties.set(name, source);
  if (!state.ties.empty()) archive.set_text(ties_key, to_json(ties));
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

/// Each port's fields, and the shape in which the network has them.
std::string describe_ports(const Side& side) {
  std::string text;
  for (const PortCodec& each : side.ports) {
    text += fmt::format("{}{} as {}", text.empty() ? "" : " and ", quoted_list(each.port.fields),
                        each.port.network_shape);
  }
  return text;
}

void require_same_fields(const Side& stored, const Side& own) {
  const auto are_alike = [](const PortCodec& a, const PortCodec& b) {
    return a.port.fields == b.port.fields && a.port.network_shape == b.port.network_shape;
  };
  if (!std::ranges::equal(stored.ports, own.ports, are_alike)) {
    fail<InputError>("the file has the {}s {}, but the model has {}", own.role,
                     describe_ports(stored), describe_ports(own));
  }
  for (std::size_t i = 0; i < own.fields.size(); ++i) {
    const Field &a = stored.fields[i], &b = own.fields[i];
    if (a.name == b.name && a.shape == b.shape) continue;
    fail<InputError>("the file has the {} '{}' {} where the model has '{}' {}", own.role, a.name,
                     a.shape, b.name, b.shape);
  }
}

/// The stored signature, if it is to replace the model's. Weights are right only with the
/// transforms that they were trained with.
std::optional<Signature> signature_for(const nn::Module& model, const Archive& archive,
                                       const std::string& path) {
  std::optional<Signature> stored = io::stored_signature(archive, path);
  if (!stored) return {};
  if (const detail::SignatureSlot* slot = model.signature_slot()) {
    io::blaming(path, [&] {
      const Codec codec(*stored);
      require_same_fields(codec.inputs, slot->codec->inputs);
      require_same_fields(codec.outputs, slot->codec->outputs);
    });
    return stored;
  }
  if (have_same_transforms(*stored, {})) return {};
  fail<InputError>(
      "{}: these weights work on normalised values, and the model has no signature to normalise "
      "them. Use load_model, or give the model the same fields with `with_signature`. For the "
      "weights alone, call model.load_state(load_model(path).state())",
      path);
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
  blaming(path, [&] {
    const nn::State state = model_state(archive, path);
    const Config stored = stored_config(archive, architecture_key, path);
    const std::string difference =
        stored == Config() ? "" : find_difference(stored, model.without_signature().config());
    if (difference.empty()) return model.load_state(state);
    // A list of the weights that do not fit says more.
    model.clone().load_state(state);
    fail<InputError>(
        "{}, so the weights would give other results. To take them all the same, load a file "
        "from save_weights",
        difference);
  });
}

nn::Module io::restore_model(const Archive& archive, const std::string& path) {
  const Config config = stored_config(archive, architecture_key, path);
  if (config == Config()) {
    fail<InputError>(
        "{}: the file holds no architecture; describe the model, and load the weights into it",
        path);
  }
  const std::optional<Signature> signature = stored_signature(archive, path);
  nn::Module model = blaming(path, [&] {
    const nn::Module network = nn::restore_module(config, model_state(archive, path));
    return signature ? network.with_signature(*signature) : network;
  });
  model.eval();
  return model;
}

void save(const nn::Module& model, const std::string& path) {
  save(io::model_archive(model.config(), model.state()), path);
}

void save(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  Archive archive = io::model_archive(model.config(), model.state());
  archive.set_text(io::optimizer_key, to_json(optimizer.config()));
  io::add_under(io::optimizer_prefix, optimizer.state(), archive.tensors);
  save(archive, path);
}

void save_weights(const nn::Module& model, const std::string& path) {
  Archive archive = weights_archive(model.state());
  if (const auto signature = model.signature()) io::store_signature(archive, *signature);
  save(archive, path);
}

void load(const nn::Module& model, const std::string& path) {
  const Archive archive = io::read_model_archive(path);
  const std::optional<Signature> signature = signature_for(model, archive, path);
  io::load_weights(model, archive, path);
  if (signature) model.signature_slot()->replace(*signature);
}

void load(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path) {
  const Archive archive = io::read_model_archive(path);
  const Config saved = io::stored_config(archive, io::optimizer_key, path);
  if (saved == Config()) fail<InputError>("{}: the file holds no optimizer", path);
  if (saved.type() != optimizer.type()) {
    fail<InputError>("{}: the file holds the state of {}, not of {}", path, saved.type(),
                     optimizer.type());
  }
  const std::optional<Signature> signature = signature_for(model, archive, path);
  const nn::State before = [&] {
    const nn::Deferred weights_may_be_absent;
    return model.state();
  }();
  io::load_weights(model, archive, path);
  try {
    io::blaming(path,
                [&] { optimizer.load_state(io::under(io::optimizer_prefix, archive.tensors)); });
  } catch (const Error&) {
    const nn::Deferred weights_may_be_absent;
    model.load_state(before);
    throw;
  }
  if (signature) model.signature_slot()->replace(*signature);
}

nn::Module load_model(const std::string& path) {
  return io::restore_model(io::read_model_archive(path), path);
}

}  // namespace glia
