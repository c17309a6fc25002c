#include <glia/autodiff.hpp>
#include <glia/nn/module.hpp>

#include "core/fail.hpp"
#include "core/fault.hpp"
#include "core/settings.hpp"
#include "ir/named_cells.hpp"
#include "nn/builtin.hpp"
#include "nn/copies.hpp"
#include "nn/layer_outputs.hpp"
#include "nn/running.hpp"
#include "nn/signed.hpp"
#include "nn/walk.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

// A module's identity, its tree of children, and calls.
namespace glia::nn {
namespace {

/// Real results are as wide as the weights, or as the widest input.
std::vector<Tensor> through_signature(const Module& model, std::vector<Tensor> inputs,
                                      const auto& network) {
  const Codec& codec = codec_of(model);
  const Side& side = codec.inputs;
  const DType weights = dtype_of_weights(model);
  const bool is_wide = std::ranges::count(inputs, DType::float64, &Tensor::dtype) > 0;
  inputs = side.shaped(std::move(inputs));
  if (inputs.size() == side.fields.size()) inputs = side.join(inputs);
  std::vector<Tensor> outputs = codec.gather(network(codec.encode(inputs, weights)));
  const std::vector<Tensor> decoded = codec.decode(outputs, codec.given(inputs));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const PortCodec& port = codec.outputs.ports[i];
    if (port.has_classes()) continue;
    const auto is_far = [&](std::size_t at) { return needs_float64(codec.outputs.fields[at]); };
    const bool widens =
        is_floating(outputs[i].dtype()) && (is_wide || std::ranges::any_of(port.fields, is_far));
    outputs[i] = port.in_network_shape(decoded[i]).to(widens ? DType::float64 : outputs[i].dtype());
  }
  return outputs;
}

}  // namespace

void Members::add(std::string name, Parameter& parameter) {
  parameters_.emplace_back(std::move(name), &parameter);
}

void Members::add(std::string name, Buffer& buffer) {
  buffers_.emplace_back(std::move(name), &buffer);
}

void Members::add(std::string name, Module& child) {
  children_.emplace_back(std::move(name), &child);
}

const std::shared_ptr<Module::Shared>& Module::Walk::shared_pointer(const Module& module) {
  if (!module.defined()) fail("the module is undefined");
  return module.shared_;
}

bool Module::Walk::holds(const Module& object, std::uintptr_t address) {
  const auto start = reinterpret_cast<std::uintptr_t>(dynamic_cast<const void*>(&object));
  return address >= start && address < start + object.object_size();
}

// One list serves reading and rebinding.
Named<void*> Module::Walk::handles(const Module& object) {
  Members members;
  const_cast<Module&>(object).members(members);
  Named<void*> all;
  for (auto& [name, cell] : members.parameters_) all.emplace_back(name, static_cast<Cell*>(cell));
  for (auto& [name, cell] : members.buffers_) all.emplace_back(name, static_cast<Cell*>(cell));
  all.insert(all.end(), members.children_.begin(), members.children_.end());
  return all;
}

Members Module::Walk::members_of(const Module& module) {
  note_use(module);
  Members members;
  const_cast<Module&>(module.self()).members(members);
  const auto is_undefined = [](const auto& member) { return !member.second->defined(); };
  std::erase_if(members.parameters_, is_undefined);
  std::erase_if(members.buffers_, is_undefined);
  std::erase_if(members.children_, is_undefined);
  return members;
}

void Module::Walk::note_use(const Module& module) {
  if (!is_tracing() || !module.defined()) return;
  module.was_traced_ = true;
  enlist(module.self());
  depend_on_members(module);
}

void Module::Walk::note_rebinding(const Module& handle, const Module& other) {
  if (handle.shared_ == other.shared_ && handle.signature_ == other.signature_) return;
  if (handle.was_traced_.exchange(false) && !is_tracing()) note_change(handle);
}

void Module::Walk::collect_ids(const Module& module, std::unordered_set<const void*>& ids) {
  if (!ids.insert(module.shared_.get()).second) return;
  const Members members = members_of(module);
  for (const auto& [name, cell] : members.parameters_) ids.insert(cell->id());
  for (const auto& [name, cell] : members.buffers_) ids.insert(cell->id());
  for (const auto& [name, child] : members.children_) collect_ids(*child, ids);
}

void Module::Walk::refuse_if_within(const Module& parent, const Module& child) {
  std::unordered_set<const void*> ids;
  collect_ids(child, ids);
  if (ids.contains(parent.shared_.get()))
    parent.refuse("it cannot hold itself or a copy of itself; give it a `clone()`");
}

void Module::Walk::visit(const Module& module, const Visitor& visitor, const std::string& path) {
  const Members members = members_of(module);
  visitor(path, module, members);
  for (const auto& [name, child] : members.children_) visit(*child, visitor, join_path(path, name));
}

void Module::Walk::edit(Module& module, const Editor& editor, const std::string& path) {
  if (module.body_) module.body_ = module.body_->body();
  const Members members = members_of(module);
  editor(path, module, members);
  for (const auto& [name, child] : members.children_) edit(*child, editor, join_path(path, name));
}

void Module::Walk::each_once(const Module& module,
                             const std::function<void(const Module&)>& action) {
  std::unordered_set<const Shared*> seen;
  visit(module, [&](const std::string&, const Module& each, const Members&) {
    if (seen.insert(&shared(each)).second) action(each.self());
  });
}

Module::Module(Config config) : shared_(std::make_shared<Shared>()) {
  const std::string type = config.type();
  shared_->config = config.contains("type") ? std::move(config) : Config{{"type", type}};
  Running::on_creation(*this);
}

Module::Module(const Module& other)
    : shared_(other.shared_),
      body_(other.body()),
      name_(other.name_),
      signature_(other.signature_) {}

Module& Module::operator=(const Module& other) {
  // `other` may be a child that only the present body keeps alive.
  Module copy = other;
  assign_twins(*this, other, [&](Module& twin) { twin = copy; });
  Walk::note_rebinding(*this, copy);
  shared_.swap(copy.shared_);
  body_.swap(copy.body_);
  name_.swap(copy.name_);
  signature_.swap(copy.signature_);
  return *this;
}

std::string Module::type() const { return Walk::shared(*this).config.type(); }

Module Module::named(std::string name) const {
  if (name.empty() || name.find_first_of(".*") != std::string::npos) {
    Fault{.cause = fmt::format("a name must not be empty or hold '.' or '*', and it is '{}'", name),
          .type = type(),
          .key = "name"}
        .raise();
  }
  Module copy = *this;
  copy.name_ = std::move(name);
  return copy;
}

Config Module::config() const {
  Config config = Walk::shared(*this).config;
  if (!name_.empty()) config.set("name", name_);
  self().describe(config);
  // Under its base's type it would be rebuilt as that, and compute something else.
  if (self().forward_overrides().classes > 1 && is_builtin(config.type())) {
    config.set("type", "extended_" + config.type());
  }
  if (signature_) config.set("signature", signature()->to_config());
  return config;
}

Traits Module::traits() const {
  Traits traits;
  self().declare(traits);
  // What a signature takes is for it to say.
  return signature_ ? Traits{.needs_several_samples = traits.needs_several_samples} : traits;
}

Module Module::without_signature() const {
  Module network = *this;
  network.signature_ = nullptr;
  return network;
}

std::shared_ptr<const Signature> Module::signature() const {
  if (!signature_) return nullptr;
  return {signature_->codec, &signature_->codec->signature};
}

const Codec& codec_of(const Module& model) {
  if (model.signature_slot() == nullptr)
    fail("the model has no signature; give it one with `with_signature`");
  return *model.signature_slot()->codec;
}

Named<Module> Module::named_modules() const {
  Named<Module> modules;
  Walk::visit(*this, [&](const std::string& path, const Module& module, const Members&) {
    modules.emplace_back(path, module);
  });
  return modules;
}

Named<Module> Module::children() const {
  Named<Module> modules;
  const Members members = Walk::members_of(*this);
  for (const auto& [name, child] : members.children_) modules.emplace_back(name, *child);
  return modules;
}

Module Module::child(std::string_view path) const {
  return find_named(named_modules(), path, "module");
}

Module Module::clone() const {
  Module copy = *this;
  copy.unshare();
  return copy;
}

// The module that this one was copied from keeps the addresses in the maps alive.
void Module::unshare() {
  const Deferred weights_may_be_absent;
  const Unshared unshared;
  std::unordered_map<const Shared*, std::shared_ptr<Shared>> modules;
  std::unordered_map<const void*, Parameter> parameters;
  std::unordered_map<const void*, Buffer> buffers;
  Walk::edit(*this, [&](const std::string&, Module& module, const Members& members) {
    const Shared& old = Walk::shared(module);
    std::shared_ptr<Shared>& fresh = modules[&old];
    if (!fresh) {
      fresh.reset(new Shared{old.config, Flag(old.training.get()), old.context,
                             Flag(old.has_frozen_buffers.get()), Flag(old.is_resting.get())});
    }
    module.shared_ = fresh;
    if (const auto signature = module.signature()) {
      module.signature_ = std::make_shared<detail::SignatureSlot>();
      module.signature_->replace(*signature);
    }
    if (module.body_) module.body_->shared_ = fresh;
    enlist(module.self());

    for (const auto& [name, parameter] : members.parameters_) {
      Parameter& copy = parameters[parameter->id()];
      if (!copy.defined()) copy = Parameter(parameter->value());
      copy.set_trainable(parameter->trainable());
      *parameter = copy;
    }
    for (const auto& [name, buffer] : members.buffers_) {
      *buffer = buffers.try_emplace(buffer->id(), buffer->value()).first->second;
    }
  });
}

bool Module::training() const {
  const Flag& flag = Walk::shared(*this).training;
  const bool is_training = !Settings::current().evaluates && flag.get();
  Running::on_mode_read(*this, is_training);
  return is_training;
}

void Module::train(bool training) const {
  Walk::each_once(*this, [&](const Module& module) {
    module.shared_->is_resting.set(false);
    if (module.shared_->training.get() == training) return;
    module.shared_->training.set(training);
    module.on_mode_change(training);
  });
}

const Context& Module::context() const { return Walk::shared(*this).context; }

void Module::set_context(const Context& context) const {
  if (context.threads < 0) refuse(fmt::format("a context cannot have {} threads", context.threads));
  context.synchronize();
  for (const auto& [path, cell] : Walk::cells(*this)) {
    const Deferred weights_may_be_absent;
    if (cell.device() != context.device) cell.reset(cell.value().to(context.device));
  }
  Walk::each_once(*this, [&](const Module& module) {
    if (module.shared_->context == context) return;
    module.shared_->context = context;
    module.on_context_change(context);
  });
}

void Module::to(Device device) const {
  Context moved = context();
  if (moved.device != device) moved.stream = nullptr;
  moved.device = device;
  set_context(moved);
}

std::vector<Tensor> Module::call(const std::vector<Tensor>& inputs) const {
  std::vector<Tensor> outputs;
  const ForwardOverrides overrides = self().forward_overrides();
  const bool hides_many = overrides.is_single && overrides.has_many;
  const auto network = [&](const std::vector<Tensor>& given) {
    return hides_many ? self().Module::forward_many(given) : self().forward_many(given);
  };
  CellValues assigned;
  enter(inputs, [&] {
    outputs = signature_ ? through_signature(*this, inputs, network) : network(inputs);
    Running& running = *Running::innermost();
    assigned.swap(running.assigned);
    if (!running.records_for_itself) return;
    for (Tensor& output : outputs) {
      if (output.defined()) output = detach(output);
    }
  });
  if (!assigned.empty())
    shared_->passes.add(*this, inputs, std::move(assigned), /*is_built=*/false);
  note_layer_outputs(*this, outputs);
  return outputs;
}

void Module::enter(const std::vector<Tensor>& inputs, const std::function<void()>& action) const {
  const ContextScope scope(context());
  Walk::note_use(*this);
  try {
    Running running(*this);
    if (const std::optional<Mode> mode = Settings::current().building) {
      std::vector<TensorType> types;
      for (const Tensor& input : inputs) {
        if (input.defined()) types.push_back(input.type());
      }
      self().on_build(types, *mode);
    }
    action();
  } catch (const Error& error) {
    Fault fault = Fault::of(error);
    bool is_from_within = false;
    Walk::visit(*this, [&](const std::string& path, const Module& module, const Members&) {
      if (is_from_within || module.shared_.get() != fault.root) return;
      is_from_within = true;
      fault.prepend(path);
    });
    if (!is_from_within) {
      fault = {.cause = error.what(),
               .type = type(),
               .is_input_error = fault.is_input_error,
               .foreign = fault.foreign};
    }
    fault.root = shared_.get();
    fault.raise();
  }
}

Tensor Module::forward(const Tensor& input) const {
  if (!forward_overrides().has_many) refuse("its class overrides neither forward nor forward_many");
  return only_output(forward_many({input}));
}

std::vector<Tensor> Module::forward_many(const std::vector<Tensor>& inputs) const {
  require_inputs(inputs, 1, 1);
  return {forward(inputs[0])};
}

Tensor Module::only_output(std::vector<Tensor> outputs) const {
  if (outputs.size() != 1) {
    refuse(fmt::format("it gives {} outputs; use call() to get them", outputs.size()));
  }
  return std::move(outputs[0]);
}

void Module::require_inputs(const std::vector<Tensor>& inputs, std::size_t least,
                            std::size_t most) const {
  if (inputs.size() >= least && inputs.size() <= most) return;
  const bool too_few = inputs.size() < least;
  const char* bound = too_few ? "at least " : "at most ";
  const std::size_t count = too_few ? least : most;
  refuse(fmt::format("it takes {}{} input{}, not {}", least == most ? "" : bound, count,
                     count == 1 ? "" : "s", inputs.size()));
}

void Module::refuse(const std::string& reason) const {
  Fault{.cause = reason, .type = type(), .root = shared_.get(), .is_input_error = false}.raise();
}

// NOLINTNEXTLINE(bugprone-copy-constructor-init)
LayerBase::LayerBase(const LayerBase& other) : Module() { *this = other; }

LayerBase& LayerBase::operator=(const LayerBase& other) {
  if (this == &other) return *this;
  Walk::note_rebinding(*this, other);
  shared_ = other.shared_;
  name_ = other.name_;
  signature_ = other.signature_;
  enlist_copy(*this, other);
  if (is_tracing()) depend_on_members(*this);
  return *this;
}

LayerBase::~LayerBase() { dismiss(*this); }

void LayerBase::assign_twins(const Module& other,
                             const std::function<void(Module&)>& assign) const {
  nn::assign_twins(*this, other, assign);
}

void LayerBase::require_class(const std::type_info& named) const {
  if (typeid(*this) == named) return;
  refuse("a class Mine that extends a module class Base must derive from nn::Layer<Mine, Base>");
}

}  // namespace glia::nn
