#include <glia/autodiff.hpp>
#include <glia/nn/module.hpp>
#include <glia/random.hpp>

#include "core/fail.hpp"
#include "core/settings.hpp"
#include "ir/trace.hpp"
#include "nn/running.hpp"
#include "nn/walk.hpp"

#include <algorithm>
#include <ostream>

// A module's backward pass, its planned passes, and what they cost.
namespace glia::nn {
namespace {

using Tensors = std::vector<Tensor>;

bool is_differentiable(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

Tensors placeholders(const std::vector<TensorType>& types) {
  Tensors tensors(types.size());
  std::transform(types.begin(), types.end(), tensors.begin(), placeholder);
  return tensors;
}

/// The gradients of the floating-point inputs, followed by the parameters'.
Tensors pull_back(const Recording& recording, const Tensors& output_gradients) {
  if (output_gradients.size() != recording.outputs.size()) {
    fail("backward: got {} gradients for {} outputs", output_gradients.size(),
         recording.outputs.size());
  }
  Tensors outputs;
  Tensors cotangents;
  for (std::size_t i = 0; i < output_gradients.size(); ++i) {
    if (!output_gradients[i].defined() || !is_differentiable(recording.outputs[i])) continue;
    outputs.push_back(recording.outputs[i]);
    cotangents.push_back(output_gradients[i]);
  }
  Targets targets;
  std::copy_if(recording.inputs.begin(), recording.inputs.end(), std::back_inserter(targets),
               is_differentiable);
  targets.insert(targets.end(), recording.parameters.begin(), recording.parameters.end());
  return vjp(outputs, targets, cotangents);
}

/// Hands out the result of `pull_back`.
Gradients sort_out(const Tensors& inputs, const Tensors& gradients) {
  Gradients sorted;
  auto next = gradients.begin();
  for (const Tensor& input : inputs) {
    sorted.inputs.push_back(is_differentiable(input) ? *next++ : Tensor());
  }
  sorted.parameters.assign(next, gradients.end());
  return sorted;
}

auto compile_forward(const Module& module) {
  return compile([module](const Tensors& inputs) {
    const NoGrad no_grad;
    return module.call(inputs);
  });
}

/// It returns the outputs too, so that its plan holds the whole forward pass.
auto compile_backward(const Module& module) {
  return compile([module](const Tensors& inputs, const Tensors& output_gradients) {
    const Recording recording = module.record(inputs);
    return std::pair(recording.outputs, pull_back(recording, output_gradients));
  });
}

/// The generators that a pass draws from, besides the default one.
std::vector<Cell> other_generators(const Module& module, const Tensors& inputs) {
  const ir::Trace trace;
  Running outermost(module);
  module.call(inputs);
  std::vector<Cell> states;
  for (const auto& [cell, value] : outermost.assigned) {
    if (ir::CellState::of(cell)->mutex && cell.id() != default_generator().state().id())
      states.push_back(cell);
  }
  return states;
}

/// All that a pass may change.
CellValues state_of(const Module& module, std::vector<Cell> generators) {
  generators.push_back(default_generator().state());
  CellValues values;
  for (const Cell& state : generators) values.emplace_back(state, state.value());
  for (const auto& [path, buffer] : module.named_buffers()) values.emplace_back(buffer, buffer);
  return values;
}

std::int64_t bytes_of(const Cell& cell) {
  return cell.numel() * static_cast<std::int64_t>(size_of(cell.dtype()));
}

MemoryStats::Bytes& tier(MemoryStats& stats, Device device) {
  return device == Device::cpu() ? stats.host : stats.device;
}

/// "in = 5, out = 64": the options that are not children.
std::string options_of(const Module& module) {
  const Config config = module.config();
  std::string text;
  for (const std::string& key : config.keys()) {
    if (key == "type" || key == "name" || key == "layers" || key == "signature" ||
        config[key].contains("type"))
      continue;
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", key, to_string(config[key]));
  }
  return text;
}

}  // namespace

Gradients Recording::backward(const Tensors& output_gradients) const {
  return sort_out(inputs, pull_back(*this, output_gradients));
}

Recording Module::record(const Tensors& inputs) const {
  const GradMode recording(true);
  Tensors watched = inputs;
  for (Tensor& input : watched) {
    // An input may come from these same parameters, in a pass that the caller goes back through.
    if (is_differentiable(input)) input = watch(detach(input));
  }
  // The recording has its own way back, so the pass is not one for `backward` to repeat.
  Running outermost(*this);
  return {watched, parameters(), call(watched)};
}

Gradients Module::backward(const Tensors& inputs, const Tensors& output_gradients) const {
  Recording recording;
  Walk::shared(*this).passes.repeat(*this, inputs, [&] { recording = record(inputs); });
  return recording.backward(output_gradients);
}

std::vector<TensorType> Module::output_types(const std::vector<TensorType>& inputs) const {
  return compile_forward(*this).build(placeholders(inputs)).outputs;
}

Flops Module::flops(const std::vector<TensorType>& inputs) const {
  const PlanReport forward = compile_forward(*this).build(placeholders(inputs));
  const PlanReport both =
      compile_backward(*this).build(placeholders(inputs), placeholders(forward.outputs));
  return {forward.flops(), both.flops() - forward.flops()};
}

Build Module::build(const std::vector<TensorType>& inputs, Mode mode) const {
  train(mode == Mode::training);
  const ContextScope scope(context());
  const Module module = *this;
  Build build;
  const auto forward = compile_forward(module);
  {
    const Setting building(&Settings::building, mode);
    build.plan = forward.build(placeholders(inputs));
  }
  build.outputs = build.plan.outputs;
  build.forward = [module, forward](const Tensors& tensors) {
    const ContextScope call_scope(module.context());
    return forward(tensors);
  };
  if (mode == Mode::training) {
    const auto backward = compile_backward(module);
    build.plan = backward.build(placeholders(inputs), placeholders(build.outputs));
    const std::vector<Cell> generators = other_generators(module, placeholders(inputs));
    build.forward = [module, generators, run = build.forward](const Tensors& tensors) {
      CellValues before = state_of(module, generators);
      Tensors outputs = run(tensors);
      module.shared_->passes.add(module, tensors, std::move(before), /*is_built=*/true);
      return outputs;
    };
    build.backward = [module, backward](const Tensors& tensors, const Tensors& output_gradients) {
      const ContextScope call_scope(module.context());
      const NoGrad no_grad;
      Tensors gradients;
      module.shared_->passes.repeat(
          module, tensors, [&] { gradients = backward(tensors, output_gradients).second; });
      return sort_out(tensors, gradients);
    };
  }
  build.memory = memory();
  MemoryStats::Bytes& bytes = tier(build.memory, device());
  // The parameters' gradients are among the plan's outputs, and are counted already.
  bytes.workspace = build.plan.arena_bytes + build.plan.scratch_bytes +
                    std::max<std::int64_t>(build.plan.output_bytes - bytes.gradients, 0);
  return build;
}

MemoryStats Module::memory() const {
  MemoryStats stats;
  for (const Parameter& parameter : parameters()) {
    MemoryStats::Bytes& bytes = tier(stats, parameter.device());
    bytes.parameters += bytes_of(parameter);
    if (training() && parameter.trainable()) bytes.gradients += bytes_of(parameter);
  }
  for (const auto& [path, buffer] : named_buffers()) {
    tier(stats, buffer.device()).buffers += bytes_of(buffer);
  }
  return stats;
}

std::string Module::summary() const {
  const Named<Module> modules = named_modules();
  std::size_t path_width = std::string_view("(model)").size();
  std::size_t type_width = std::string_view("type").size();
  for (const auto& [path, module] : modules) {
    path_width = std::max(path_width, path.size());
    type_width = std::max(type_width, module.type().size());
  }
  std::string table;
  const auto add_row = [&](const std::string& path, const std::string& type,
                           const std::string& count, const std::string& options) {
    table += fmt::format("{:{}}  {:{}}  {:>10}{}{}\n", path, path_width, type, type_width, count,
                         options.empty() ? "" : "  ", options);
  };
  add_row("path", "type", "parameters", "options");
  for (const auto& [path, module] : modules) {
    add_row(path.empty() ? "(model)" : path, module.type(),
            std::to_string(module.parameter_count()), options_of(module));
  }
  std::int64_t trainable = 0;
  for (const Parameter& parameter : parameters()) {
    if (parameter.trainable()) trainable += parameter.numel();
  }
  return table + fmt::format("{} parameters, {} trainable\n", parameter_count(), trainable);
}

std::ostream& operator<<(std::ostream& out, const Module& module) {
  return out << module.summary();
}

}  // namespace glia::nn
