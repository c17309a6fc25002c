#include "c/handle.hpp"

#include <glia/model_file.hpp>

#include "core/fail.hpp"
#include "io/model_archive.hpp"
#include "nn/onnx/module.hpp"

using namespace glia;

glia_model::glia_model(job::Job job) : model_(std::make_unique<c::Model>(std::move(job))) {}

glia_model::glia_model(const Archive& archive, const std::string& origin) {
  const Config architecture = io::stored_config(archive, io::architecture_key, origin);
  if (archive.find_text(io::schema_key) == nullptr && architecture.contains("type") &&
      architecture.type() == onnx::module_type) {
    const nn::Module imported = io::restore_model(archive, origin);
    if (c::WholeGraph::is_needed_for(imported)) graph_ = std::make_unique<c::WholeGraph>(imported);
  }
  if (graph_) return;
  Config section{{"from", origin}};
  model_ = std::make_unique<c::Model>(
      job::prepare_for_arrays({{"model", section.set_origin(origin)}}, &archive));
}

const nn::Module& glia_model::module() const {
  return graph_ ? graph_->module() : model_->module();
}

const Side& glia_model::side(glia_role role) const {
  if (role < GLIA_INPUT || role > GLIA_TARGET) fail<InputError>("there is no role {}", role);
  return graph_ ? graph_->side(role) : model_->side(role);
}

void glia_model::predict(c::Arrays inputs, c::Arrays outputs) const {
  graph_ ? graph_->predict(inputs, outputs) : model_->inference().predict(inputs, outputs);
}

void glia_model::save(const std::string& path) const {
  graph_ ? glia::save(module(), path) : model_->save(path);
}

c::Model& glia_model::by_samples() const {
  if (model_) return *model_;
  fail<InputError>(
      "this ONNX model only predicts, as its samples have no fixed shape or may act on each other. "
      "If they do not, create it from a description with 'from', and their shapes in [data]");
}
