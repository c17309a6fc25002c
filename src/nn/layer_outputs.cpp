#include "nn/layer_outputs.hpp"

#include "nn/walk.hpp"

namespace glia::nn {
namespace {

/// While it lives, it gets the shapes from this thread's calls.
struct OutputNotes {
  OutputNotes() { current = this; }
  ~OutputNotes() { current = nullptr; }
  OutputNotes(const OutputNotes&) = delete;
  OutputNotes& operator=(const OutputNotes&) = delete;

  static inline thread_local OutputNotes* current = nullptr;
  std::map<const Module::Shared*, std::vector<Shape>> shapes;
};

}  // namespace

std::map<std::string, std::vector<Shape>> layer_outputs(const Module& model,
                                                        const std::vector<TensorType>& inputs) {
  OutputNotes notes;
  model.output_types(inputs);
  std::map<std::string, std::vector<Shape>> by_path;
  for (const auto& [path, module] : model.named_modules())
    by_path[path] = notes.shapes[&Module::Walk::shared(module)];
  return by_path;
}

void note_layer_outputs(const Module& module, const std::vector<Tensor>& outputs) {
  if (OutputNotes::current == nullptr) return;
  std::vector<Shape>& shapes = OutputNotes::current->shapes[&Module::Walk::shared(module)];
  if (!shapes.empty()) return;
  for (const Tensor& output : outputs) {
    if (output.defined()) shapes.push_back(output.shape());
  }
}

}  // namespace glia::nn
