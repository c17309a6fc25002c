#include "serve/engine.hpp"

#include <glia/autodiff.hpp>
#include <glia/detail/per_thread.hpp>
#include <glia/ops.hpp>

#include "compile/literal_trace.hpp"
#include "core/fail.hpp"
#include "core/settings.hpp"
#include "ir/cell_observer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace glia::serve {
namespace {

/// Parts are powers of two up to this, so that nine plans serve all counts.
constexpr std::int64_t most_samples = 256;
/// Parts are shorter if their intermediate values would take more than this. Fewer than eight
/// threads count as eight.
constexpr std::int64_t most_bytes_per_thread = 4 << 20, most_device_bytes = 1 << 30;

/// A module may call a predictor as a fixed function, whose weights it need not list.
struct Unobserved {
  ~Unobserved() { ir::CellObserver::current = outer; }
  ir::CellObserver* outer = std::exchange(ir::CellObserver::current, nullptr);
};

Signature served_outputs(const Codec& codec) {
  const Side& side = codec.outputs;
  const bool is_single =
      side.ports.size() == 1 || (std::ranges::count_if(side.ports, &PortCodec::has_classes) == 1 &&
                                 !side.positions.contains("probability"));
  Signature served{.outputs = side.fields, .output_ports = codec.signature.output_ports};
  for (Field& field : served.outputs) field.shift = field.scale = field.min = field.max = {};
  for (Port& port : served.output_ports) {
    if (port.meaning == Meaning::values) continue;
    const auto is_own = [&](const Field& field) {
      return std::ranges::count(port.fields, field.name) > 0;
    };
    Field& field = *std::ranges::find_if(served.outputs, is_own);
    const std::string name = is_single ? "probability" : "probability." + port.name;
    field = {.name = name, .shape = port.network_shape, .rows = field.rows};
    std::erase(port.fields, name);
    std::erase_if(served.outputs, is_own);
    port = {{name}, port.name, port.network_shape, 0, port.network_shape};
  }
  return served;
}

/// The length of the first axis, or -1 unless all have the same.
std::int64_t common_rows(const Tensors& tensors) {
  const auto rows = [](const Tensor& x) { return x.rank() > 0 ? x.shape()[0] : -1; };
  const std::int64_t first = rows(tensors[0]);
  return std::ranges::count(tensors, first, rows) == tensors.size() ? first : -1;
}

/// As `slice`, whose checks would show in the time of a small call.
Tensor rows_of(const Tensor& x, std::int64_t first, std::int64_t count) {
  const ir::Value& whole = ir::Value::of(x);
  Access part = whole.access();
  part.layout.shape[0] = count;
  part.layout.offset += first * whole.strides[0];
  return ir::Value::tensor(std::make_shared<ir::Value>(part, x.device(), whole.elements()));
}

/// One plain pass, since `require_valid` takes longer than a small network does.
void require_indices(const Side& side, const Bound& inputs) {
  const Tensors values =
      inputs.form == Bound::Form::fields ? inputs.tensors : side.separate(joined(side, inputs));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Field& field = side.fields[i];
    const std::int64_t count = field.index_count;
    if (field.kind != Kind::index || (count == 0 && !is_floating(values[i].dtype()))) continue;
    const auto is_valid = [count](double x) {
      return x - std::floor(x) == 0 && (count == 0 || (x >= 0 && x < count));
    };
    if (std::ranges::all_of(values[i].to_vector<double>(), is_valid)) continue;
    require_valid(field, values[i], /*may_be_missing=*/false);
  }
}

/// A flag for each row of the first port. Ports with other rows count for all of them.
Tensor flags_of(const Codec& codec, const Tensors& ports, detail::Unpacker& limits) {
  const Device device = ports[0].device();
  Tensor flags = ones({ports[0].rank() > 0 ? ports[0].size(0) : 1}, DType::boolean).to(device);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Field& field = codec.inputs.ports[i].field();
    const auto own = limits.take<PortCodec::Limits>();
    const bool is_unranged = codec.has_ranges() && field.min.empty();
    if (is_unranged || ports[i].numel() == 0) continue;
    const Tensor x = ports[i].to(DType::float64);
    Tensor inside = logical_not(codec.inputs.ports[i].is_outside(x, own));
    if (!codec.has_ranges()) inside = zeros_like(inside);
    if (!codec.may_lack_inputs()) inside = logical_and(inside, logical_not(isnan(x)));
    const bool has_own_rows = x.rank() == 0 || field.rows != codec.inputs.ports[0].field().rows;
    flags =
        logical_and(flags, has_own_rows ? min(inside) : min(flatten(unsqueeze(inside, -1), 1), 1));
  }
  return flags;
}

[[noreturn]] void fail_jacobian() {
  fail<InputError>(
      "a Jacobian for each sample needs a row of each input and output for each sample, and "
      "samples "
      "that do not act on each other");
}

/// Where a part's result goes, which starts at row `first` of `rows`, or is whole if that is 0.
std::byte* place_of(const Array& array, const TensorType& part, std::int64_t first,
                    std::int64_t rows) {
  auto* const start = static_cast<std::byte*>(const_cast<void*>(array.data));
  if (first > 0) return start + first * (array.shape.numel() / rows) * size_of(part.dtype);
  Shape whole = part.shape;
  if (rows > 0) whole[0] = rows;
  require_room(array, whole);
  return start;
}

}  // namespace

Engine::Engine(const nn::Module& given)
    : had_signature(given.signature() != nullptr),
      model(nn::with_some_signature(given, /*is_strict=*/false)),
      network(given.without_signature()),
      served(served_outputs(codec())),
      outputs(served.outputs, served.output_ports, "output"),
      batch_size_(network.traits().batch_size),
      has_indices_(std::ranges::count(codec().inputs.fields, Kind::index, &Field::kind) > 0),
      has_fixed_shapes_(std::ranges::all_of(codec().inputs.fields, is_fixed, &Field::shape)),
      plans_([this](detail::Unpacker arguments, detail::Packed& results) {
        evaluate(arguments, results);
      }) {}

bool Engine::keeps_samples_apart(const Bound& inputs) const {
  if (common_rows(inputs.tensors) < 0) return false;
  if (batch_size_ > 0) return true;
  std::vector<std::int64_t> sizes;
  for (std::size_t i = 0; !has_fixed_shapes_ && i < inputs.tensors.size(); ++i) {
    const Shape& shape = inputs.tensors[i].shape();
    sizes.insert(sizes.end(), shape.begin() + 1, shape.end());
    sizes.push_back(Signature::dynamic);
  }
  if (const Finding* last = last_finding_; last != nullptr && last->first == sizes)
    return last->second;
  const std::lock_guard lock(mutex_);
  if (const auto known = are_apart_.find(sizes); known != are_apart_.end())
    return (last_finding_ = &*known)->second;
  const Setting evaluating(&Settings::evaluates, true);
  std::vector<TensorType> samples;
  for (const Tensor& x : inputs.tensors) {
    samples.push_back({sample_shape(x), x.dtype(), model.device()});
  }
  const auto function = [&](const Tensors& x) {
    return predict(joined(codec().inputs, {inputs.form, x}));
  };
  return are_apart_[sizes] = ir::keeps_samples_apart(function, samples);
}

/// 0 if the samples must run all at once.
std::int64_t Engine::longest_part(Task task, const Bound& inputs) const {
  const std::int64_t rows = common_rows(inputs.tensors);
  if (rows == 0 || rows == 1) return 0;
  if (task == Task::flags) {
    const std::vector<Field>& fields = codec().inputs.fields;
    const bool is_one_axis =
        std::ranges::count(fields, fields[0].rows, &Field::rows) == fields.size();
    return rows > 0 && is_one_axis ? most_samples : 0;
  }
  if (keeps_samples_apart(inputs)) return batch_size_ > 0 ? batch_size_ : most_samples;
  if (task == Task::jacobians) fail_jacobian();
  return 0;
}

/// All of a plan's key but the inputs, which go first among the tensors. The ranges are arguments,
/// since each step of training may widen them.
void Engine::pack(Task task, const Bound& inputs, const Arrays& arrays,
                  detail::Packed& arguments) const {
  arguments.integers.assign({static_cast<int>(task), static_cast<int>(inputs.form),
                             std::ssize(inputs.tensors), std::ssize(arrays)});
  for (const Array& array : arrays) {
    arguments.put(task == Task::fields ? field_in(array, outputs) : 0);
    arguments.put(static_cast<int>(array.dtype));
  }
  arguments.tensors = inputs.tensors;
  if (task != Task::flags) return;
  for (const PortCodec& port : codec().inputs.ports) arguments.put(port.limits);
  arguments.put(static_cast<int>(codec().has_ranges()));
}

std::shared_ptr<const detail::TracedCall> Engine::plan_for(const detail::Packed& arguments) const {
  try {
    return is_eager_ ? nullptr : plans_.traced_for(arguments);
  } catch (const Error&) {
    return nullptr;  // Unless tracing itself was the trouble, the eager run fails the same way.
  }
}

void Engine::run_part(Call& call, const detail::TracedCall* traced, const Arrays& arrays,
                      std::int64_t first, std::int64_t rows) const {
  Tensors& results = call.results.tensors;
  results.clear();
  const bool is_in_place = traced != nullptr && traced->plan().device == Device::cpu();
  for (std::size_t i = 0; is_in_place && i < arrays.size(); ++i) {
    const TensorType& type = traced->plan().report.outputs[i];
    results.push_back(borrowed(place_of(arrays[i], type, first, rows), type.shape, type.dtype));
  }
  if (traced != nullptr) {
    plans_.replay(*traced, call.arguments, call.results, nullptr);
  } else {
    evaluate(detail::Unpacker(call.arguments), call.results);
  }
  if (is_in_place) return;
  std::vector<std::byte*> places;
  for (const Array& array : arrays) {
    places.push_back(place_of(array, results[places.size()].type(), first, rows));
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    std::ranges::copy(results[i].read<std::byte>(), places[i]);
  }
}

Tensors Engine::run_in_parts(Call& call, const Tensors& inputs, const Arrays& arrays,
                             std::int64_t longest) const {
  const std::int64_t rows = inputs[0].size(0);
  const std::int64_t room = model.device() == Device::cpu()
                                ? most_bytes_per_thread * std::max(thread_count(), 8)
                                : most_device_bytes;
  std::vector<Tensors> parts;
  for (std::int64_t first = 0; first < rows;) {
    std::int64_t count = std::min(rows - first, longest);
    if (batch_size_ == 0) count = std::bit_floor<std::uint64_t>(count);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      call.arguments.tensors[i] = rows_of(inputs[i], first, count);
    }
    const auto traced = plan_for(call.arguments);
    if (traced && batch_size_ == 0 && count > 1 && traced->plan().report.arena_bytes > room) {
      longest = std::max<std::int64_t>(count * room / traced->plan().report.arena_bytes, 1);
      continue;
    }
    run_part(call, traced.get(), arrays, first, rows);
    first += count;
    if (!arrays.empty()) continue;
    parts.resize(call.results.tensors.size());
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(call.results.tensors[i]);
  }
  Tensors results;
  for (const Tensors& own : parts) results.push_back(own.size() == 1 ? own[0] : concat(own, 0));
  return results;
}

Tensors Engine::run(Task task, const Bound& inputs, const Arrays& arrays) const {
  const Tensors& given = inputs.tensors;
  // A caller that traces this call, or takes its gradient, must see its operations.
  const bool is_inlined =
      is_tracing() || (GradMode::recording() && std::ranges::any_of(given, has_history));
  const Setting evaluating(&Settings::evaluates, true);
  const Setting alone(&Settings::replicas, nullptr);
  const GradMode history(task == Task::jacobians || (is_inlined && GradMode::recording()));
  const ContextScope context(model.context());
  const Unobserved unobserved;
  if (has_indices_ && task != Task::flags && !is_tracing()) require_indices(codec().inputs, inputs);
  const std::int64_t longest =
      is_inlined && task != Task::jacobians ? 0 : longest_part(task, inputs);

  // Borrowed, so that a call allocates no lists, and may yet make another.
  auto& spare = detail::per_thread<std::unique_ptr<Call>>();
  std::unique_ptr<Call> own = spare ? std::move(spare) : std::make_unique<Call>();
  Call& call = *own;
  pack(task, inputs, arrays, call.arguments);
  Tensors results;
  if (longest > 0 && !is_inlined) {
    results = run_in_parts(call, given, arrays, longest);
  } else {
    const auto traced = is_inlined ? nullptr : plan_for(call.arguments);
    run_part(call, traced.get(), arrays, 0, 0);
    if (!traced && !is_inlined && given[0].numel() > 0) is_eager_ = true;
    if (arrays.empty()) results = call.results.tensors;
  }
  call.arguments.tensors.clear();
  call.results.tensors.clear();
  spare = std::move(own);
  for (Tensor& result : results) result = result.to(given[0].device());
  return results;
}

void Engine::evaluate(detail::Unpacker arguments, detail::Packed& results) const {
  const auto task = static_cast<Task>(arguments.take<int>());
  Bound inputs{static_cast<Bound::Form>(arguments.take<int>()), arguments.take<Tensors>()};
  const Tensors ports = joined(codec().inputs, inputs);
  Tensors values = task == Task::flags       ? Tensors{flags_of(codec(), ports, arguments)}
                   : task == Task::jacobians ? Tensors{jacobians(ports)}
                                             : predict(ports);
  if (task == Task::line) values = {in_line(outputs, values)};
  const Tensors by_port =
      task == Task::fields ? std::exchange(values, outputs.separate(values)) : Tensors();
  const auto picks = arguments.take<std::vector<std::pair<std::int64_t, int>>>();
  if (picks.empty()) results.tensors = values;
  for (const auto& [position, number] : picks) {
    const Tensor value = position == all_fields ? in_line(outputs, by_port) : values[position];
    const auto dtype = static_cast<DType>(number);
    if (is_floating(value.dtype()) && !is_floating(dtype)) {
      fail<InputError>("real outputs need an array of real numbers, not of {}", dtype);
    }
    results.put(value.to(dtype));
  }
}

Tensors Engine::predict(const Tensors& ports) const {
  Tensors values = ports;
  for (Tensor& x : values) x = x.to(model.device());
  values = codec().gather(network.call(codec().encode(values, nn::dtype_of_weights(network))));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const PortCodec& port = codec().outputs.ports[i];
    values[i] = port.has_classes() ? port.probabilities(values[i]) : port.decode(values[i]);
    if (had_signature && !port.has_classes() && is_floating(values[i].dtype())) {
      values[i] = values[i].to(DType::float64);
    }
  }
  return values;
}

/// As the samples do not act on each other, one gradient for each output serves all of them.
Tensor Engine::jacobians(Tensors ports) const {
  Tensors reals;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!is_floating(codec().inputs.ports[i].port.dtype.value_or(DType::float32))) continue;
    if (!is_floating(ports[i].dtype())) ports[i] = ports[i].to(DType::float64);
    if (!has_history(ports[i])) ports[i] = watch(ports[i]);
    reals.push_back(ports[i]);
    positions.push_back(i);
  }
  if (reals.empty()) fail<InputError>("the model's inputs are indices, which have no derivatives");
  const Tensors predicted = predict(ports);
  if (common_rows(predicted) != common_rows(ports)) fail_jacobian();
  Tensors slopes, rows;
  for (const Tensor& x : ports) slopes.push_back(zeros_like(x).to(reals[0].dtype()));
  for (const Tensor& output : unbind(in_line(outputs, predicted), 1)) {
    auto position = positions.begin();
    for (Tensor& slope : grad(sum(output), reals)) slopes[*position++] = std::move(slope);
    rows.push_back(in_line(codec().inputs, slopes));
  }
  return stack(rows, 1);
}

}  // namespace glia::serve
