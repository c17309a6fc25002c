#pragma once

#include <glia/archive.hpp>
#include <glia/config.hpp>
#include <glia/nn/module.hpp>

namespace glia::io {

constexpr std::string_view architecture_key = "glia.architecture";

Archive model_archive(const Config& architecture, const nn::State& state);

// `path` is where the archive came from, for errors.
void load_weights(const nn::Module& model, const Archive& archive, const std::string& path);
nn::Module restore_model(const Archive& archive, const std::string& path);
/// The text of that name, read as JSON. Null if it is absent.
Config stored_config(const Archive& archive, std::string_view name, const std::string& path);

}  // namespace glia::io
