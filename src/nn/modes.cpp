#include "nn/modes.hpp"

#include "nn/walk.hpp"

namespace glia::nn {
namespace {

void set_mode(const Module& module, bool training) {
  if (Module::Walk::shared(module).training.get() != training) module.train(training);
}

}  // namespace

void rest(const Module& model) {
  model.eval();
  Module::Walk::each_once(
      model, [](const Module& module) { Module::Walk::shared(module).is_resting.set(true); });
}

Modes::Modes(const Module& model) {
  for (const auto& [path, module] : model.named_modules()) entries_.push_back({module});
  update();
}

void Modes::update() {
  for (Entry& entry : entries_) {
    const Module::Shared& shared = Module::Walk::shared(entry.module);
    entry.is_training = shared.training.get();
    entry.is_resting = shared.is_resting.get();
  }
}

void Modes::restore() const {
  for (const Entry& entry : entries_) {
    set_mode(entry.module, entry.is_training);
    Module::Walk::shared(entry.module).is_resting.set(entry.is_resting);
  }
}

void Modes::train() const {
  const auto is_held = [](const Entry& entry) { return !entry.is_training && !entry.is_resting; };
  for (const Entry& entry : entries_)
    set_mode(entry.module, !is_held(entry) || is_held(entries_[0]));
}

}  // namespace glia::nn
