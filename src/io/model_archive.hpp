#pragma once

#include <glia/archive.hpp>
#include <glia/config.hpp>
#include <glia/nn/module.hpp>

namespace glia::io {

constexpr std::string_view architecture_key = "glia.architecture";
constexpr std::string_view schema_key = "glia.schema";
constexpr std::string_view optimizer_key = "glia.optimizer";

// The tensors of a file that are not the model's.
constexpr std::string_view optimizer_prefix = "optimizer/";
constexpr std::string_view training_prefix = "train/";

/// The tensors whose names start with the prefix, without it.
TensorMap under(std::string_view prefix, const TensorMap& tensors);
void add_under(std::string_view prefix, const TensorMap& added, TensorMap& tensors);

Archive model_archive(const Config& architecture, const nn::State& state);

/// Of a model file, or of a folder with a GPT-2 from Hugging Face.
Archive read_model_archive(const std::string& path);

// `path` is where the archive came from, for errors.
void load_weights(const nn::Module& model, const Archive& archive, const std::string& path);
nn::Named<std::string> stored_ties(const Archive& archive, const std::string& path);
nn::Module restore_model(const Archive& archive, const std::string& path);
/// The text of that name, read as JSON. Null if it is absent.
Config stored_config(const Archive& archive, std::string_view name, const std::string& path);

}  // namespace glia::io
