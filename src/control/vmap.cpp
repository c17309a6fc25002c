// A function is traced for one sample. Each of its operations that depends on the sample is then
// done again for all of them.
#include "control/vmap.hpp"

#include <glia/autodiff.hpp>
#include <glia/control.hpp>
#include <glia/ops.hpp>

#include "control/loops.hpp"
#include "control/structure.hpp"
#include "ir/custom.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"
#include "ops/indexing.hpp"

#include <algorithm>
#include <unordered_map>

namespace glia::ir {
namespace {

/// `function` of the batched inputs alone.
TensorFunction of_samples(TensorFunction function, const Batched& inputs) {
  return [function = std::move(function), &inputs](const Tensors& samples) {
    Tensors all = inputs.values;
    for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
      if (inputs.is_batched[i]) all[i] = samples[next++];
    }
    return function(all);
  };
}

Tensors batched_among(const Batched& inputs) {
  Tensors found;
  for (std::size_t i = 0; i < inputs.values.size(); ++i) {
    if (inputs.is_batched[i]) found.push_back(inputs.values[i]);
  }
  return found;
}

/// A rule of a `custom` for many samples. `vectors` are its gradients or tangents.
template <class At, class Rule>
Batched map_rule(const Rule& rule, const Attributes& own, const At& at, Batched all,
                 const Batched& vectors) {
  all.values = at.inputs;
  for (const Tensor& output : at.outputs) all.add(output, true);
  for (std::size_t i = 0; i < vectors.values.size(); ++i)
    all.add(vectors.values[i], vectors.values[i].defined() && vectors.is_batched[i]);
  const auto for_one = [&](const Tensors& x) {
    const auto outputs = x.begin() + at.inputs.size(), rest = outputs + at.outputs.size();
    Tensors found = rule({own, {x.begin(), outputs}, {outputs, rest}, {rest, x.end()}, at.needs});
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!at.needs[i]) found[i] = {};
    }
    return found;
  };
  return map_samples(for_one, all);
}

Tensors batched_custom(const Attributes& own, Batched inputs) {
  CustomGradient gradient = own.as<CustomGradient>();
  for (std::size_t i = inputs.values.size() - gradient.outputs; i < inputs.values.size(); ++i) {
    inputs.values[i] = inputs.whole(i);
    inputs.is_batched[i] = true;
  }
  const Batched outline{inputs.size, {}, inputs.is_batched};
  if (gradient.rule) {
    gradient.rule = [own, outline](const Backward& at) {
      const Batched vectors{outline.size, at.gradients, std::vector(at.gradients.size(), true)};
      Batched found = map_rule(own.as<CustomGradient>().rule, own, at, outline, vectors);
      for (std::size_t i = 0; i < found.values.size(); ++i) {
        if (!found.values[i].defined()) continue;
        found.values[i] = outline.is_batched[i] ? found.whole(i) : sum(found.whole(i), 0);
      }
      return found.values;
    };
  }
  if (gradient.tangent) {
    gradient.tangent = [own, outline](const Forward& at) {
      const Batched vectors{outline.size, at.tangents, outline.is_batched};
      Batched found = map_rule(own.as<CustomGradient>().tangent, own, at, outline, vectors);
      for (std::size_t i = 0; i < found.values.size(); ++i) {
        if (found.values[i].defined()) found.values[i] = found.whole(i);
      }
      return found.values;
    };
  }
  return perform_all(Op::custom, inputs.values, Attributes::of(std::move(gradient)));
}

/// The samples become more entries of the first axis of the first `count` inputs.
Tensors with_samples_folded(const Node& node, const Batched& inputs, std::size_t count) {
  Tensors folded = inputs.values;
  for (std::size_t i = 0; i < count; ++i) folded[i] = flatten(inputs.whole(i), 0, 1);
  Tensors outputs = perform_all(node.op, std::move(folded), node.attributes);
  for (Tensor& output : outputs)
    output = unflatten(output, 0, {inputs.size, node.inputs[0].size(0)});
  return outputs;
}

Tensors batched_outputs(const Node& node, Batched inputs, const Tensor& counted) {
  const Primitive& rules = primitive(node.op);
  if (node.op == Op::custom) return batched_custom(node.attributes, std::move(inputs));
  if (node.op == Op::check_indices && counted.defined()) {
    // A requirement must not name a sample that only stands in for another.
    const auto& range = node.attributes.as<IndexRange>();
    Tensor& values = inputs.values[0];
    if (range.is_requirement()) values = where(by_sample(counted, values), values, range.first);
  }
  const std::size_t foldable = std::min(rules.batch_inputs, inputs.values.size());
  if (std::count(inputs.is_batched.begin() + foldable, inputs.is_batched.end(), true) == 0)
    return with_samples_folded(node, inputs, foldable);
  if (rules.batched != nullptr)
    return rules.batched({node.attributes, inputs.values, inputs.is_batched, inputs.size});
  if (rules.decompose != nullptr)
    return map_samples(std::bind_front(rules.decompose, node.attributes), inputs, counted).values;
  const auto round = [&](const Tensors& x) { return perform_all(node.op, x, node.attributes); };
  return run_loop({"vmap", of_samples(round, inputs), {}, batched_among(inputs), inputs.size})
      .stacks;
}

/// It has the history of the inputs, so that their gradients are zeros and not refused.
Tensor for_no_samples(const Value& output, const Batched& inputs) {
  Tensor none = Batched{0, {constant(0, output.type)}, {false}}.whole(0);
  for (const Tensor& x : inputs.values) {
    if (output.has_history && has_history(x))
      none = none + sum(x).to(none.dtype()).to(none.device());
  }
  return none;
}

NestedTrace trace_sample(const TensorFunction& function, Tensors batches) {
  for (Tensor& x : batches) x = first_entry(x);
  return {function, batches};
}

/// Host calls and collectives need a call of their own for each sample.
Batched one_at_a_time(const TensorFunction& function, const Tensors& batches, std::int64_t size) {
  std::vector<Tensors> found;
  for (std::int64_t sample = 0; sample < size; ++sample) {
    Tensors arguments;
    for (const Tensor& x : batches) arguments.push_back(x[sample]);
    const Tensors results = function(arguments);
    found.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) found[i].push_back(results[i]);
  }
  Batched all{size};
  for (const Tensors& each : found)
    all.add(each[0].defined() ? stack(each) : Tensor(), each[0].defined());
  return all;
}

Batched map_trace(const NestedTrace& trace, const Tensors& batches, std::int64_t size,
                  const Tensor& counted) {
  std::unordered_map<const Value*, Tensor> made;
  const auto now = [&](const Tensors& tensors) {
    Batched found{size};
    for (const Tensor& x : tensors) {
      const auto entry = x.defined() ? made.find(&Value::of(x)) : made.end();
      const Tensor& value = entry != made.end() ? entry->second : x;
      found.add(value, x.defined() && value.rank() > x.rank());
    }
    return found;
  };
  for (std::size_t i = 0; i < batches.size(); ++i)
    made[&Value::of(trace.stand_ins[i])] = batches[i];
  for (const auto& node : trace.nodes()) {
    const auto is_made = [&](const Tensor& x) { return made.contains(&Value::of(x)); };
    if (std::ranges::none_of(node->inputs, is_made)) continue;
    const GradMode mode(records_history(*node));
    const Batched inputs = now(node->inputs);
    Tensors outputs;
    if (size == 0) {
      for (const Value& output : node->outputs) outputs.push_back(for_no_samples(output, inputs));
    } else if (std::ranges::count(inputs.is_batched, true) == 0) {
      outputs = perform_all(node->op, inputs.values, node->attributes);
    } else {
      outputs = batched_outputs(*node, inputs, counted);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) made[&node->outputs[i]] = outputs[i];
  }
  Batched results = now(trace.results);
  for (std::size_t i = 0; i < results.values.size(); ++i) {
    Tensor& result = results.values[i];
    const SharedCut cut = result.defined() ? trace.cut_outside(trace.results[i], batches) : nullptr;
    if (!cut) continue;
    result = perform(Op::alias, {result});
    Value::of(result).cut = joined(Value::of(result).cut, cut);
  }
  return results;
}

/// Each sample draws from a stream with a seed of its own. The factor keeps nested maps apart.
Tensor streams_of(const Parameter& generator, std::int64_t size) {
  constexpr auto golden_ratio = static_cast<std::int64_t>(0x9e3779b97f4a7c15);
  constexpr std::int64_t odd_factor = 0x5851f42d4c957f2d;
  const Tensor shifts = unsqueeze(arange(size), 1) * tensor<std::int64_t>({golden_ratio, 0, 0});
  const Device device = generator.device();
  return generator * tensor<std::int64_t>({odd_factor, 1, 1}).to(device) + shifts.to(device);
}

Batched map_users_function(const TensorFunction& function, Tensors batches, std::int64_t size) {
  NestedTrace trace = trace_sample(function, batches);
  const auto communicates = [](const auto& node) { return primitive(node->op).communicates; };
  if (std::ranges::any_of(trace.effects, communicates)) {
    fail(
        "vmap: the function works with other ranks, as losses, dropout and gradients by parameters "
        "do under DataParallel; hold a dist::Alone around it");
  }
  const std::vector<Parameter> generators = trace.assigned;
  for (const Parameter& cell : generators) {
    if (CellState::of(cell)->mutex) continue;
    fail(
        "vmap: the function assigns to a cell of {}, as batch norm does in training mode, and all "
        "samples would share that",
        cell.type());
  }
  for (std::size_t i = 0; i < batches.size(); ++i)
    trace.refuse_partial_derivatives("vmap", i, {batches[i]});
  if (size > 0 && !trace.effects.empty()) return one_at_a_time(function, batches, size);
  if (size == 0 || generators.empty()) return map_trace(trace, batches, size, {});

  std::vector<std::unique_lock<std::recursive_mutex>> locks;
  for (std::size_t i = 0; i < generators.size(); ++i) {
    locks.push_back(CellState::of(generators[i])->lock());
    batches.insert(batches.begin() + i, streams_of(generators[i], size));
  }
  // A branch that the random numbers decide may hold more than the first trace has seen.
  trace = trace_sample(carrying(generators, 0, function), batches);
  if (trace.assigned.size() > generators.size() || !trace.effects.empty())
    fail("vmap: a random branch assigns to a cell, draws from another generator or calls the host");
  const Batched all = map_trace(trace, batches, size, {});
  Batched results{size};
  for (std::size_t i = 0; i < all.values.size(); ++i) {
    if (i < generators.size()) {
      generators[i].assign(generators[i] + max(all.whole(i) - batches[i], 0));
    } else {
      results.add(all.values[i], all.is_batched[i]);
    }
  }
  return results;
}

}  // namespace

Tensor by_sample(const Tensor& mask, const Tensor& x) {
  Shape shape = Shape::filled(x.rank(), 1);
  shape[0] = mask.numel();
  return reshape(mask, shape);
}

Batched map_samples(const TensorFunction& function, const Batched& inputs, const Tensor& counted) {
  const Tensors batches = batched_among(inputs);
  const TensorFunction for_one = of_samples(function, inputs);
  const NestedTrace trace = trace_sample(for_one, batches);
  if (inputs.size > 0 && !(trace.effects.empty() && trace.assigned.empty()))
    return one_at_a_time(for_one, batches, inputs.size);
  return map_trace(trace, batches, inputs.size, counted);
}

}  // namespace glia::ir

glia::detail::Packed glia::detail::vmap(const Map& function, const Packed& arguments) {
  const Structure of_arguments(arguments);
  Structure of_results;
  const auto for_one = [&](const ir::Tensors& sample) {
    const Packed results = function(Unpacker(of_arguments.holding(sample)));
    of_results = Structure(results);
    return tensors_in(results);
  };
  const ir::Tensors batches = tensors_in(arguments);
  const ir::Batched found =
      ir::map_users_function(for_one, batches, common_length("vmap", batches));
  ir::Tensors results;
  for (std::size_t i = 0; i < found.values.size(); ++i) results.push_back(found.whole(i));
  return of_results.holding(results);
}
