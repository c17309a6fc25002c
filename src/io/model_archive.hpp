#pragma once

#include <glia/archive.hpp>
#include <glia/config.hpp>
#include <glia/nn/module.hpp>
#include <glia/optim/optimizers.hpp>

#include <optional>

// What a model file holds. `path` is always where an archive came from, for errors.
namespace glia::io {

class Source;

constexpr std::string_view architecture_key = "glia.architecture";
constexpr std::string_view signature_key = "glia.signature";
constexpr std::string_view optimizer_key = "glia.optimizer";
constexpr std::string_view checkpoint_key = "glia.checkpoint";
/// Beside an optimizer: the settings of `optim::Usage`, and the patterns of `frozen_parts`.
constexpr std::string_view settings_key = "glia.training";
constexpr std::string_view frozen_key = "glia.frozen";
/// What format 1 had in place of a signature.
constexpr std::string_view schema_key = "glia.schema";

// The tensors of a file that are not the model's.
constexpr std::string_view optimizer_prefix = "optimizer/";
constexpr std::string_view training_prefix = "train/";
/// The state of a generator for each rank.
constexpr std::string_view random_name = "train/random";

/// The tensors whose names start with the prefix, without it.
TensorMap under(std::string_view prefix, const TensorMap& tensors);
void add_under(std::string_view prefix, const TensorMap& added, TensorMap& tensors);

/// `config` is a module's. Its signature, if it has one, is stored in place of the state's own.
Archive model_archive(const Config& config, const nn::State& state);
void store_signature(Archive& archive, const Signature& signature);

/// Of a model file or a checkpoint, ONNX, a run's folder, or a GPT-2's folder from Hugging Face.
/// It is in the present format, and any checksum has been checked and removed.
Archive read_model_archive(const std::string& path);
Archive read_model_archive(Source& source);
/// The model file in a run's folder, or else `path` itself.
std::string model_path(const std::string& path);
/// Of a folder with a "config.json". catalog.cpp defines it.
Archive read_model_folder(const std::string& path);

/// Brings an archive that was read in another way to the present format. It needs only the texts,
/// and changes them, so a checksum has to be checked first.
Archive migrated(Archive archive, const std::string& path);
/// Whether `migrated` found format 1.
bool was_format_1(const Archive& archive);

/// The text of that name, read as JSON. Null if it is absent.
Config stored_config(const Archive& archive, std::string_view name, const std::string& path);
std::optional<Signature> stored_signature(const Archive& archive, const std::string& path);
nn::Named<std::string> stored_ties(const Archive& archive, const std::string& path);
/// Those of the model's descendants, by path.
nn::Named<std::shared_ptr<const Signature>> child_signatures(const Archive& archive,
                                                             const std::string& path);

/// As `load`, but it leaves the signature of the whole model to the caller.
void load_weights(const nn::Module& model, const Archive& archive, const std::string& path);
/// In evaluation mode, and with its signature.
nn::Module restore_model(const Archive& archive, const std::string& path);

/// The patterns with which `freeze` would give a copy of the model the same frozen parts.
std::vector<std::string> frozen_parts(const nn::Module& model);

/// Those that the optimizer has beside the model's, by their names in a file.
nn::Named<Cell> outside_parameters(const nn::Module& model, const optim::Optimizer& optimizer);
TensorMap values_of(const nn::Named<Cell>& cells);
/// Assigns those that are among the tensors, or throws and changes none.
void load_outside_parameters(const nn::Module& model, const optim::Optimizer& optimizer,
                             const TensorMap& tensors);

/// `state` is the optimizer's, or the whole of which it has a part. `model` is null if the
/// optimizer has only one stage's parameters.
void store_optimizer(Archive& archive, const optim::Optimizer& optimizer, const TensorMap& state,
                     const nn::Module* model);
/// With the state that this rank has, and the generator of a `Trainer`.
void store_optimizer(Archive& archive, const optim::Optimizer& optimizer, const nn::Module& model);
/// Copies all that `restore_optimizer` needs, if there is an optimizer.
void copy_optimizer(const Archive& from, Archive& to);
/// The config for `make_optimizer`. Null if the file holds no optimizer.
Config stored_optimizer(const Archive& archive, const std::string& path);
/// The optimizer's part of `load`. It changes nothing if it throws.
void load_optimizer(const nn::Module& model, const optim::Optimizer& optimizer,
                    const Archive& archive, const std::string& path);
/// The stored optimizer, for the same parameters of `model`, with its groups, schedule and state.
optim::Optimizer restore_optimizer(const nn::Module& model, const Archive& archive,
                                   const std::string& path);

}  // namespace glia::io
