#include "nn/module_state.hpp"

#include <glia/autodiff.hpp>
#include <glia/nn/module.hpp>
#include <glia/ops/shaping.hpp>

#include "core/fail.hpp"
#include "core/fault.hpp"
#include "ir/deferred.hpp"
#include "ir/named_cells.hpp"
#include "ir/trace.hpp"
#include "nn/copies.hpp"
#include "nn/signed.hpp"
#include "nn/walk.hpp"
#include "signature/match.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

// A module's parameters and buffers, and the signatures that give them their meaning.
namespace glia::nn {
namespace {

template <class Kind, class Result>
void append(Named<Result>& cells, const std::string& path, const Named<Kind*>& own) {
  for (const auto& [name, cell] : own) cells.emplace_back(join_path(path, name), *cell);
}

template <class Kind>
Named<Kind> without_ties(Named<Kind> cells) {
  std::unordered_set<const void*> seen;
  Named<Kind> firsts;
  for (auto& entry : cells) {
    if (seen.insert(entry.second.id()).second) firsts.push_back(std::move(entry));
  }
  return firsts;
}

void set_frozen(const Module& model, std::string_view pattern, bool is_frozen) {
  bool has_match = pattern == "*";
  std::vector<std::string> others;
  for (const auto& [path, parameter] : Module::Walk::parameters(model)) {
    if (matches(pattern, path)) {
      parameter.set_trainable(!is_frozen);
      has_match = true;
    } else {
      others.push_back(path);
    }
  }
  for (const auto& [path, module] : model.named_modules()) {
    const Named<Buffer> buffers = module.named_buffers();
    const auto is_meant = [&, &prefix = path](const auto& buffer) {
      return matches(pattern, join_path(prefix, buffer.first));
    };
    if (buffers.empty() || module.parameter_count() > 0 || !std::ranges::all_of(buffers, is_meant))
      continue;
    Module::Walk::shared(module).has_frozen_buffers.set(is_frozen);
    has_match = true;
  }
  if (!has_match) {
    fail<InputError>("the pattern '{}' matches no parameter among [{}]", pattern,
                     quoted_list(others));
  }
}

template <class Kind>
void rebind(const Named<Kind*>& own, const std::string& prefix, std::string_view path,
            const Named<Kind>& all, std::string_view source) {
  for (const auto& [name, cell] : own) {
    if (join_path(prefix, name) == path) *cell = find_named(all, source, "cell of that kind");
  }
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

void require_same_fields(const Side& stored, const Side& own, const std::string& owner) {
  const auto are_alike = [](const PortCodec& a, const PortCodec& b) {
    return a.port.fields == b.port.fields && a.port.network_shape == b.port.network_shape;
  };
  if (!std::ranges::equal(stored.ports, own.ports, are_alike)) {
    fail<InputError>("the weights are for the {}s {}, but {} has {}", own.role,
                     describe_ports(stored), owner, describe_ports(own));
  }
  for (std::size_t i = 0; i < own.fields.size(); ++i) {
    const Field &a = stored.fields[i], &b = own.fields[i];
    if (a.name != b.name || a.shape != b.shape) {
      fail<InputError>("the weights are for the {} '{}' {} where {} has '{}' {}", own.role, a.name,
                       a.shape, owner, b.name, b.shape);
    }
    if (!a.classes.empty() && !b.classes.empty() && a.classes != b.classes) {
      fail<InputError>("the weights are for the classes {} in '{}', but {} has {}",
                       quoted_list(a.classes), a.name, owner, quoted_list(b.classes));
    }
    require_match(b, a, fmt::format("the weights' '{}'", a.name), owner);
  }
}

}  // namespace

bool matches(std::string_view pattern, std::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == path;
  if (!path.starts_with(pattern.substr(0, star))) return false;
  path.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  // Each piece between two stars may as well stand at its first occurrence.
  for (std::size_t next; (next = pattern.find('*')) != std::string_view::npos;) {
    const std::size_t found = path.find(pattern.substr(0, next));
    if (found == std::string_view::npos) return false;
    path.remove_prefix(found + next);
    pattern.remove_prefix(next + 1);
  }
  return path.ends_with(pattern);
}

void require_adoptable(const Signature& stored, const detail::SignatureSlot* slot,
                       const std::string& path) {
  const std::string owner = path.empty() ? "the model" : fmt::format("the module '{}'", path);
  if (slot != nullptr) {
    const Codec codec(stored);
    require_same_fields(codec.inputs, slot->codec->inputs, owner);
    require_same_fields(codec.outputs, slot->codec->outputs, owner);
  } else if (!have_same_transforms(stored, {})) {
    fail<InputError>(
        "these weights work on normalised values, and {} has no signature to normalise them. Use "
        "load_model, or give it the same fields with `with_signature`. For the weights alone, "
        "clear the `signatures` of the source's `state()`, and pass that to `load_state`",
        owner);
  }
}

Named<Cell> Module::Walk::cells(const Module& module) {
  Named<Cell> cells;
  visit(module, [&](const std::string& path, const Module&, const Members& members) {
    append(cells, path, members.parameters_);
    append(cells, path, members.buffers_);
  });
  return cells;
}

Named<Parameter> Module::Walk::parameters(const Module& module) {
  Named<Parameter> cells;
  visit(module, [&](const std::string& path, const Module&, const Members& members) {
    append(cells, path, members.parameters_);
  });
  return cells;
}

Named<Buffer> Module::Walk::buffers(const Module& module) {
  Named<Buffer> cells;
  visit(module, [&](const std::string& path, const Module&, const Members& members) {
    append(cells, path, members.buffers_);
  });
  return cells;
}

Named<Parameter> Module::named_parameters() const { return without_ties(Walk::parameters(*this)); }

Named<Buffer> Module::named_buffers() const { return without_ties(Walk::buffers(*this)); }

std::vector<Parameter> Module::parameters() const {
  std::vector<Parameter> result;
  for (auto& [path, parameter] : named_parameters()) result.push_back(std::move(parameter));
  return result;
}

Parameter Module::parameter(std::string_view path) const {
  return find_named(Walk::parameters(*this), path, "parameter");
}

Buffer Module::buffer(std::string_view path) const {
  return find_named(Walk::buffers(*this), path, "buffer");
}

std::int64_t Module::parameter_count() const {
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters()) count += parameter.numel();
  return count;
}

Tensor Module::flat_parameters() const {
  const std::vector<Parameter> cells = parameters();
  return cells.empty() ? zeros({0}) : to_flat({cells.begin(), cells.end()});
}

void Module::set_flat_parameters(const Tensor& flat) const {
  if (flat.shape() != Shape{parameter_count()} || !is_floating(flat.dtype())) {
    refuse(fmt::format("its parameters are a floating-point vector of {}, not {}",
                       parameter_count(), flat.type()));
  }
  std::int64_t offset = 0;
  for (const Parameter& parameter : parameters()) {
    const Tensor part = slice(flat, 0, offset, offset + parameter.numel());
    parameter.assign(reshape(part, parameter.shape()).to(parameter.dtype()).to(parameter.device()));
    offset += parameter.numel();
  }
}

State Module::state() const {
  const NoGrad no_grad;
  State state;
  std::unordered_map<const void*, std::string> first_names;
  for (const auto& [path, cell] : Walk::cells(*this)) {
    const auto [first, is_new] = first_names.try_emplace(cell.id(), path);
    if (!is_new) {
      state.ties.emplace_back(path, first->second);
    } else if (state.tensors.contains(path)) {
      refuse(fmt::format("two of its members are named '{}'", path));
    } else {
      state.tensors.set(path, cell.value());
    }
  }
  Walk::visit(*this, [&](const std::string& path, const Module& module, const Members&) {
    if (module.signature_) state.signatures.emplace_back(path, module.signature());
  });
  return state;
}

void Module::load_state(const State& state) const {
  TensorMap tensors = state.tensors;
  for (const auto& [path, source] : state.ties) {
    const Tensor* tensor = state.tensors.find(source);
    if (tensor != nullptr && !tensors.contains(path)) tensors.set(path, *tensor);
  }
  std::unordered_map<std::string, detail::SignatureSlot*> slots;
  Walk::visit(*this, [&](const std::string& path, const Module& module, const Members&) {
    slots[path] = module.signature_slot();
  });
  std::vector<std::pair<detail::SignatureSlot*, const Signature*>> adopted;
  for (const auto& [path, signature] : state.signatures) {
    detail::SignatureSlot* slot = slots[path];
    if (!signature || (slot != nullptr && signature.get() == &slot->codec->signature)) continue;
    require_adoptable(*signature, slot, path);
    if (slot != nullptr) adopted.emplace_back(slot, signature.get());
  }
  assign_all(Walk::cells(*this), tensors, "model");
  for (const auto& [slot, signature] : adopted) slot->replace(*signature);
}

DType dtype_of_weights(const Module& model) {
  if (const std::vector<Parameter> parameters = model.parameters(); !parameters.empty())
    return parameters[0].dtype();
  for (const auto& [path, buffer] : model.named_buffers()) {
    if (is_floating(buffer.dtype())) return buffer.dtype();
  }
  return DType::float32;
}

Deferred::Deferred() : is_outermost_(!ir::is_deferring()) {
  if (is_outermost_) Settings::current().construction = Construction::deferred;
}

Deferred::~Deferred() {
  if (is_outermost_) Settings::current().construction = Construction::whole;
}

void Module::materialize() const {
  for (const auto& [path, cell] : Walk::cells(*this)) {
    const Tensor recorded = ir::CellState::of(cell)->contents;
    if (ir::Value::of(recorded).is_traced()) cell.assign(ir::evaluate({recorded})[0]);
  }
}

void Module::tie(std::string_view path, std::string_view source) {
  const Named<Cell> cells = Walk::cells(*this);
  const TensorType type = find_named(cells, path, "parameter or buffer").type();
  const TensorType source_type = find_named(cells, source, "parameter or buffer").type();
  if (type != source_type) {
    refuse(fmt::format("cannot tie '{}', {}, to '{}', {}", path, type, source, source_type));
  }
  const Named<Parameter> parameters = Walk::parameters(*this);
  const Named<Buffer> buffers = Walk::buffers(*this);
  Walk::visit(*this, [&](const std::string& prefix, const Module& module, const Members& members) {
    if (!path.starts_with(prefix)) return;
    enlist(module.self());
    rebind(members.parameters_, prefix, path, parameters, source);
    rebind(members.buffers_, prefix, path, buffers, source);
  });
}

void Module::freeze(std::string_view pattern) const { set_frozen(*this, pattern, true); }

void Module::unfreeze(std::string_view pattern) const { set_frozen(*this, pattern, false); }

bool Module::frozen() const {
  const Named<Parameter*> own = Walk::members_of(*this).parameters_;
  if (own.empty()) return Walk::shared(*this).has_frozen_buffers.get();
  return std::ranges::none_of(own, [](const auto& each) { return each.second->trainable(); });
}

void Module::to(DType dtype) const {
  if (!is_floating(dtype)) refuse(fmt::format("its parameters cannot be {}", dtype));
  const Deferred weights_may_be_absent;
  for (const auto& [path, cell] : Walk::cells(*this)) {
    if (is_floating(cell.dtype()) && cell.dtype() != dtype) cell.reset(cell.value().to(dtype));
  }
}

}  // namespace glia::nn
