#include <glia/predictor.hpp>

#include <glia/model_file.hpp>

#include "core/fail.hpp"
#include "serve/engine.hpp"

#include <algorithm>

namespace glia {
namespace {

using Task = serve::Engine::Task;

nn::Module loaded_on(Device device, const std::string& path) {
  nn::Module model = load_model(path);
  model.to(device);
  return model;
}

/// Targets may be among the tensors, so that a batch of training will do.
serve::Bound bind_named(const serve::Engine& engine, const TensorMap& tensors) {
  const Codec& codec = engine.codec();
  std::vector<Tensor> values(codec.inputs.fields.size());
  for (const auto& [name, tensor] : tensors) {
    if (codec.outputs.positions.contains(name) && !codec.inputs.positions.contains(name)) continue;
    values[codec.inputs.position_of(name)] = tensor;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i].defined())
      fail<InputError>("the input '{}' is missing", codec.inputs.fields[i].name);
  }
  return serve::bind_tensors(codec.inputs, std::move(values));
}

serve::Bound bind_listed(const serve::Engine& engine, const std::vector<Tensor>& tensors) {
  return serve::bind_tensors(engine.codec().inputs, tensors);
}

bool have_no_samples(const serve::Arrays& arrays) {
  return std::ranges::all_of(arrays, [](auto& x) { return !x.shape.empty() && x.shape[0] == 0; });
}

void fill(const serve::Engine& engine, Task task, const serve::Arrays& inputs,
          const serve::Arrays& outputs) {
  const serve::Bound bound = serve::bind_arrays(engine.codec().inputs, inputs);
  if (outputs.empty()) fail<InputError>("there are 0 outputs to fill");
  serve::require_writable(outputs, {&inputs});
  if (!have_no_samples(inputs) || !have_no_samples(outputs)) {
    engine.run(task, bound, outputs);
  } else if (task == Task::fields) {
    // A wrong name should show on a rank that has no samples too.
    for (const serve::Array& output : outputs) serve::field_in(output, engine.outputs);
  }
}

/// A tangent leads from the inputs to the outputs, and an adjoint leads back.
struct ProductSides {
  ProductSides(const serve::Engine& engine, Task task)
      : from(task == Task::tangents ? engine.codec().inputs : engine.outputs),
        to(task == Task::tangents ? engine.outputs : engine.codec().inputs),
        role(task == Task::tangents ? serve::change_role : serve::gradient_role) {}

  const Side &from, &to;
  std::string_view role;
};

void fill_product(const serve::Engine& engine, Task task, const serve::Arrays& inputs,
                  const serve::Arrays& direction, serve::Arrays results,
                  const serve::Arrays& outputs) {
  const ProductSides sides(engine, task);
  const serve::Bound bound = serve::bind_arrays(engine.codec().inputs, inputs);
  const serve::Engine::Product product{serve::bind_direction(sides.from, direction, sides.role),
                                       std::ssize(outputs)};
  if (results.empty()) fail<InputError>("there are 0 derivatives to fill");
  for (const serve::Array& result : results)
    serve::require_derivative(sides.to, serve::field_in(result, sides.to));
  for (const serve::Array& output : outputs) serve::field_in(output, engine.outputs);
  results.insert(results.end(), outputs.begin(), outputs.end());
  serve::require_writable(results, {&inputs, &direction});
  if (have_no_samples(inputs) && have_no_samples(direction) && have_no_samples(results)) return;
  engine.run(task, bound, results, &product);
}

TensorMap product_of(const serve::Engine& engine, Task task, const TensorMap& inputs,
                     const TensorMap& direction, TensorMap* outputs) {
  const ProductSides sides(engine, task);
  const serve::Engine::Product product{serve::bind_direction(sides.from, direction, sides.role),
                                       outputs != nullptr ? 1 : 0};
  const std::vector<Tensor> results = engine.run(task, bind_named(engine, inputs), {}, &product);
  const std::size_t count = sides.to.fields.size();
  TensorMap derivatives, predicted;
  for (std::size_t i = 0; i < count; ++i) {
    if (serve::has_derivative(sides.to, i)) derivatives.set(sides.to.fields[i].name, results[i]);
  }
  for (std::size_t i = count; i < results.size(); ++i)
    predicted.set(engine.outputs.fields[i - count].name, results[i]);
  if (outputs != nullptr) *outputs = std::move(predicted);
  return derivatives;
}

Tensor flags_for(const serve::Engine& engine, const serve::Bound& inputs) {
  if (!engine.had_signature) fail<InputError>("in_range: this model holds no training ranges");
  return engine.run(Task::flags, inputs)[0];
}

}  // namespace

Predictor::Predictor(const std::string& path, Device device) : Predictor(loaded_on(device, path)) {}

Predictor::Predictor(const nn::Module& model) : engine_(std::make_shared<serve::Engine>(model)) {}

TensorMap Predictor::operator()(const TensorMap& inputs) const {
  TensorMap named;
  for (Tensor& result : engine_->run(Task::fields, bind_named(*engine_, inputs))) {
    named.set(outputs()[named.size()].name, std::move(result));
  }
  return named;
}

Tensor Predictor::operator()(const Tensor& samples) const {
  const std::size_t ports = engine_->outputs.ports.size();
  if (ports > 1 && (!engine_->had_signature || !serve::makes_line(engine_->outputs))) {
    fail<InputError>("the model has {} outputs; get them by name, or from `call`", ports);
  }
  return engine_->run(ports == 1 ? Task::ports : Task::line, bind_listed(*engine_, {samples}))[0];
}

void Predictor::operator()(const Arrays& inputs, const Arrays& outputs) const {
  fill(*engine_, Task::fields, inputs, outputs);
}

std::vector<Tensor> Predictor::call(const std::vector<Tensor>& inputs) const {
  return engine_->run(Task::ports, bind_listed(*engine_, inputs));
}

Tensor Predictor::in_range(const TensorMap& inputs) const {
  return flags_for(*engine_, bind_named(*engine_, inputs));
}

Tensor Predictor::in_range(const Tensor& samples) const { return in_range(std::vector{samples}); }

Tensor Predictor::in_range(const std::vector<Tensor>& inputs) const {
  return flags_for(*engine_, bind_listed(*engine_, inputs));
}

void Predictor::in_range(const Arrays& inputs, const Array& flags) const {
  fill(*engine_, Task::flags, inputs, {flags});
}

Tensor Predictor::jacobian(const TensorMap& inputs) const {
  return engine_->run(Task::jacobians, bind_named(*engine_, inputs))[0];
}

Tensor Predictor::jacobian(const Tensor& samples) const {
  return engine_->run(Task::jacobians, bind_listed(*engine_, {samples}))[0];
}

void Predictor::jacobian(const Arrays& inputs, const Array& jacobians) const {
  fill(*engine_, Task::jacobians, inputs, {jacobians});
}

TensorMap Predictor::tangent(const TensorMap& inputs, const TensorMap& input_changes,
                             TensorMap* outputs) const {
  return product_of(*engine_, Task::tangents, inputs, input_changes, outputs);
}

void Predictor::tangent(const Arrays& inputs, const Arrays& input_changes,
                        const Arrays& output_changes, const Arrays& outputs) const {
  fill_product(*engine_, Task::tangents, inputs, input_changes, output_changes, outputs);
}

TensorMap Predictor::adjoint(const TensorMap& inputs, const TensorMap& output_gradients,
                             TensorMap* outputs) const {
  return product_of(*engine_, Task::adjoints, inputs, output_gradients, outputs);
}

void Predictor::adjoint(const Arrays& inputs, const Arrays& output_gradients,
                        const Arrays& input_gradients, const Arrays& outputs) const {
  fill_product(*engine_, Task::adjoints, inputs, output_gradients, input_gradients, outputs);
}

bool Predictor::keeps_samples_apart(const std::vector<Tensor>& inputs) const {
  return engine_->keeps_samples_apart(bind_listed(*engine_, inputs));
}

Batch Predictor::batch(const Arrays& inputs, const Arrays& targets) const {
  Batch batch;
  const auto add = [&](std::string_view stem, const std::vector<Tensor>& ports) {
    for (std::size_t i = 0; i < ports.size(); ++i) batch.set(numbered(stem, i), ports[i]);
  };
  const Codec& codec = engine_->codec();
  const Side& held = engine_->targets;
  add("inputs", serve::joined(codec.inputs, serve::bind_arrays(codec.inputs, inputs)));
  const serve::Bound bound = serve::bind_arrays(held, targets);
  add("targets", held.fields.size() == codec.outputs.fields.size()
                     ? serve::joined(codec.outputs, bound)
                     : codec.outputs.join(serve::separated(held, bound)));
  return batch;
}

std::shared_ptr<const Signature> Predictor::signature() const { return engine_->model.signature(); }

const std::vector<Field>& Predictor::outputs() const { return engine_->served.outputs; }

const std::vector<Field>& Predictor::targets() const { return engine_->trained.outputs; }

const nn::Module& Predictor::model() const { return engine_->network; }

std::vector<std::string> Predictor::input_names() const {
  return engine_->had_signature ? names_of(signature()->inputs) : Names();
}

std::vector<std::string> Predictor::target_names() const {
  return engine_->had_signature ? names_of(targets()) : Names();
}

std::vector<std::string> Predictor::classes() const {
  for (const PortCodec& port : engine_->codec().outputs.ports) {
    if (Names classes = port.classes(); !classes.empty()) return classes;
  }
  return {};
}

}  // namespace glia
