#include "serve/engine.hpp"

#include <glia/autodiff.hpp>
#include <glia/detail/per_thread.hpp>
#include <glia/ops.hpp>

#include "compile/literal_trace.hpp"
#include "core/fail.hpp"
#include "core/settings.hpp"
#include "ir/cell_observer.hpp"
#include "serve/strided.hpp"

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
/// Or if the buffers for strided arrays would leave the cache.
constexpr std::int64_t most_buffer_bytes = 1 << 20;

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
  for (std::size_t i = 0; i < side.ports.size(); ++i) {
    Port& port = served.output_ports[i];
    if (port.meaning == Meaning::values) continue;
    const auto is_own = [&](const Field& field) {
      return std::ranges::count(port.fields, field.name) > 0;
    };
    Field& field = *std::ranges::find_if(served.outputs, is_own);
    const std::string name = is_single ? "probability" : "probability." + port.name;
    field = {.name = name,
             .shape = port.network_shape,
             .classes = side.ports[i].classes(),
             .rows = field.rows};
    std::erase(port.fields, name);
    std::erase_if(served.outputs, is_own);
    port = {{name}, port.name, port.network_shape, 0, port.network_shape};
  }
  return served;
}

Signature trained_outputs(const Codec& codec) {
  Signature trained{.outputs = codec.signature.outputs};
  for (const PortCodec& port : codec.outputs.ports) {
    if (port.has_classes() && port.fields.size() == 1)
      trained.outputs[port.fields[0]].classes = port.classes();
  }
  trained.outputs.resize(targets_of(codec.signature).size());
  for (Field& field : trained.outputs) {
    field.shift = field.scale = field.min = field.max = field.error_scale = {};
    trained.output_ports.push_back({{field.name}, field.name, field.shape, 0, field.shape});
  }
  return trained;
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

/// Whether there are numbers that it does not take, and that would not show as NaN in the results.
bool is_restricted(const Field& field) { return field.kind == Kind::index || has_domain(field); }

void require_allowed(const Side& side, const Bound& inputs) {
  const Tensors values =
      inputs.form == Bound::Form::fields ? inputs.tensors : separated(side, inputs);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Field& field = side.fields[i];
    const bool is_any_index =
        field.kind == Kind::index && field.index_count == 0 && !is_floating(values[i].dtype());
    if (is_restricted(field) && !is_any_index)
      require_valid(field, values[i], /*may_be_missing=*/field.kind == Kind::real);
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

bool is_strided(const Array& array) { return !is_packed(array.shape, array.strides); }

bool is_strided(const Tensor& x) {
  const ir::Value& value = ir::Value::of(x);
  return value.is_borrowed() && !is_packed(value.type.shape, value.strides);
}

/// How many rows of the strided ones among these fit their buffers.
std::int64_t rows_to_buffer(const Tensors& samples, const Arrays& arrays) {
  std::int64_t bytes = 0;
  for (const Tensor& x : samples) bytes += is_strided(x) ? bytes_of(x.numel(), x.dtype()) : 0;
  for (const Array& x : arrays) bytes += is_strided(x) ? bytes_of(x.shape.numel(), x.dtype) : 0;
  return bytes == 0 ? most_samples
                    : std::max<std::int64_t>(samples[0].size(0) * most_buffer_bytes / bytes, 1);
}

/// Where a part's result goes, which starts at row `first` of `rows`, or is whole if that is 0.
std::byte* place_of(const Array& array, const TensorType& part, std::int64_t first,
                    std::int64_t rows) {
  auto* const start = static_cast<std::byte*>(const_cast<void*>(array.data));
  if (first > 0) {
    const std::int64_t stride =
        array.strides.empty() ? array.shape.numel() / rows : array.strides[0];
    return start + bytes_of(first * stride, part.dtype);
  }
  Shape whole = part.shape;
  if (rows > 0) whole[0] = rows;
  require_shape("output", array.name, array.shape, whole);
  return start;
}

/// Parts would leave out what a direction has too much.
void require_rows(const Engine& engine, Engine::Task task, const Direction& direction,
                  std::int64_t rows) {
  const bool is_tangent = task == Engine::Task::tangents;
  const Side& side = is_tangent ? engine.codec().inputs : engine.outputs;
  for (std::size_t i = 0; i < direction.tensors.size(); ++i) {
    const Shape& shape = direction.tensors[i].shape();
    require_shape(is_tangent ? change_role : gradient_role,
                  direction.is_line() ? "" : side.fields[direction.positions[i]].name.c_str(),
                  shape, shape.empty() ? Shape{rows} : with_batch_axis(sample_shape(shape), rows));
  }
}

/// The field that an array gets, or `all_fields`, and the array's dtype.
using Pick = std::pair<std::int64_t, int>;

void put_picked(const Tensor& value, const Pick& pick, detail::Packed& results) {
  const auto dtype = static_cast<DType>(pick.second);
  if (is_floating(value.dtype()) && !is_floating(dtype)) {
    fail<InputError>("real outputs need an array of real numbers, not of {}", dtype);
  }
  results.put(value.to(dtype));
}

/// Without picks, it puts all fields.
void put_fields(const Side& side, const Bound& values, std::span<const Pick> picks,
                detail::Packed& results) {
  const Tensors fields = separated(side, values);
  if (picks.empty()) results.tensors.insert(results.tensors.end(), fields.begin(), fields.end());
  for (const Pick& pick : picks)
    put_picked(pick.first == all_fields ? in_line(side, values) : fields[pick.first], pick,
               results);
}

}  // namespace

std::byte* Engine::Call::buffer(std::size_t slot, const TensorType& type) {
  if (buffers.size() <= slot) buffers.resize(slot + 1);
  const std::size_t bytes = bytes_of(type.shape.numel(), type.dtype);
  if (buffers[slot].size() < bytes) buffers[slot].resize(bytes);
  return buffers[slot].data();
}

void Engine::Call::take(std::size_t slot, const Tensor& x, bool may_buffer) {
  if (!may_buffer || !is_strided(x)) {
    arguments.tensors[slot] = x;
    return;
  }
  const ir::Value& value = ir::Value::of(x);
  std::byte* const packed = buffer(slot, value.type);
  gather_strided(value.pin(Use::read).data(), value.type, value.strides, packed);
  arguments.tensors[slot] = borrowed(packed, x.shape(), x.dtype());
}

Engine::Engine(const nn::Module& given)
    : had_signature(given.signature() != nullptr),
      model(nn::with_some_signature(given, /*is_strict=*/false)),
      network(given.without_signature()),
      served(served_outputs(codec())),
      outputs(served.outputs, served.output_ports, "output"),
      trained(trained_outputs(codec())),
      targets(trained.outputs, trained.output_ports, "target"),
      batch_size_(network.traits().batch_size),
      has_restricted_inputs_(std::ranges::any_of(codec().inputs.fields, is_restricted)),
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
  const auto function = [&](const Tensors& x) { return predict({inputs.form, x}); };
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

/// All of a plan's key. The inputs and a product's direction go first among the tensors. The ranges
/// are arguments, since each step of training may widen them.
void Engine::pack(Task task, const Bound& inputs, const Arrays& arrays, const Product* product,
                  detail::Packed& arguments) const {
  arguments.integers.assign({static_cast<int>(task), static_cast<int>(inputs.form),
                             std::ssize(inputs.tensors), std::ssize(arrays)});
  for (std::int64_t i = 0; i < std::ssize(arrays); ++i) {
    const bool is_by_input =
        task == Task::adjoints && i + product->predictions < std::ssize(arrays);
    const Side& side = is_by_input ? codec().inputs : outputs;
    arguments.put(task == Task::fields || product != nullptr ? field_in(arrays[i], side) : 0);
    arguments.put(static_cast<int>(arrays[i].dtype));
  }
  arguments.tensors = inputs.tensors;
  if (product != nullptr) {
    arguments.put(product->direction.positions);
    arguments.put(product->direction.tensors);
    arguments.put(product->predictions);
  }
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
    std::byte* place = place_of(arrays[i], type, first, rows);
    if (is_strided(arrays[i])) place = call.buffer(call.arguments.tensors.size() + i, type);
    results.push_back(borrowed(place, type.shape, type.dtype));
  }
  if (traced != nullptr) {
    plans_.replay(*traced, call.arguments, call.results, nullptr);
  } else {
    evaluate(detail::Unpacker(call.arguments), call.results);
  }
  // No array changes unless all fit.
  for (std::size_t i = 0; !is_in_place && i < arrays.size(); ++i)
    place_of(arrays[i], results[i].type(), first, rows);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Array& array = arrays[i];
    if (is_in_place && !is_strided(array)) continue;
    const View<const std::byte> bytes = results[i].read<std::byte>();
    std::byte* const place = place_of(array, results[i].type(), first, rows);
    if (is_strided(array)) {
      TensorType part{array.shape, array.dtype};
      if (rows > 0) part.shape[0] = results[i].size(0);
      scatter_strided(bytes.data(), part, array.strides, place);
    } else {
      std::ranges::copy(bytes, place);
    }
  }
}

Tensors Engine::run_in_parts(Call& call, const Tensors& samples, const Arrays& arrays,
                             std::int64_t longest) const {
  const std::int64_t rows = samples[0].size(0);
  if (batch_size_ == 0 && !arrays.empty())
    longest = std::min(longest, rows_to_buffer(samples, arrays));
  const std::int64_t room = model.device() == Device::cpu()
                                ? most_bytes_per_thread * std::max(thread_count(), 8)
                                : most_device_bytes;
  std::vector<Tensors> parts;
  for (std::int64_t first = 0; first < rows;) {
    std::int64_t count = std::min(rows - first, longest);
    if (batch_size_ == 0) count = std::bit_floor<std::uint64_t>(count);
    for (std::size_t i = 0; i < samples.size(); ++i)
      call.take(i, rows_of(samples[i], first, count), !arrays.empty());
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

Tensors Engine::run(Task task, const Bound& inputs, const Arrays& arrays,
                    const Product* product) const {
  Tensors with_direction;
  if (product != nullptr) {
    with_direction = inputs.tensors;
    std::ranges::copy(product->direction.tensors, std::back_inserter(with_direction));
  }
  const Tensors& given = product != nullptr ? with_direction : inputs.tensors;
  // A caller that traces this call, or takes its gradient, must see its operations.
  const bool is_inlined =
      is_tracing() || (GradMode::recording() && std::ranges::any_of(given, has_history));
  const Setting evaluating(&Settings::evaluates, true);
  const Setting alone(&Settings::replicas, nullptr);
  const GradMode history(task >= Task::jacobians || (is_inlined && GradMode::recording()));
  const ContextScope context(model.context());
  const Unobserved unobserved;
  if (has_restricted_inputs_ && task != Task::flags && !is_tracing())
    require_allowed(codec().inputs, inputs);
  const std::int64_t longest =
      is_inlined && task != Task::jacobians ? 0 : longest_part(task, inputs);
  if (longest > 0 && product != nullptr)
    require_rows(*this, task, product->direction, given[0].size(0));

  // Borrowed, so that a call allocates no lists, and may yet make another.
  auto& spare = detail::per_thread<std::unique_ptr<Call>>();
  std::unique_ptr<Call> own = spare ? std::move(spare) : std::make_unique<Call>();
  Call& call = *own;
  pack(task, inputs, arrays, product, call.arguments);
  Tensors results;
  if (longest > 0 && !is_inlined) {
    results = run_in_parts(call, given, arrays, longest);
  } else {
    for (std::size_t i = 0; !arrays.empty() && i < given.size(); ++i) call.take(i, given[i], true);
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
  const auto picks = arguments.take<std::vector<Pick>>();
  if (task == Task::flags || task == Task::jacobians) {
    const Tensor value = task == Task::flags
                             ? flags_of(codec(), joined(codec().inputs, inputs), arguments)
                             : jacobians(inputs);
    picks.empty() ? results.put(value) : put_picked(value, picks[0], results);
    return;
  }
  if (task < Task::flags) {
    const Bound values{Bound::Form::ports, predict(inputs)};
    if (task == Task::fields) put_fields(outputs, values, picks, results);
    if (task == Task::ports) results.tensors = values.tensors;
    if (task == Task::line) results.put(in_line(outputs, values));
    return;
  }
  const Direction direction{arguments.take<std::vector<std::int64_t>>(), arguments.take<Tensors>()};
  const auto predictions = arguments.take<std::int64_t>();
  if (task == Task::tangents && !direction.is_line())
    inputs = {Bound::Form::fields, separated(codec().inputs, inputs)};
  const Linearization at = linearized(inputs, /*in_float64=*/had_signature);
  const std::size_t derivatives = picks.empty() ? 0 : picks.size() - predictions;
  put_fields(task == Task::tangents ? outputs : codec().inputs,
             task == Task::tangents ? at.tangent(direction) : at.adjoint(direction),
             std::span(picks).first(derivatives), results);
  if (predictions > 0)
    put_fields(outputs, at.prediction(), std::span(picks).subspan(derivatives), results);
}

Tensors Engine::predict(const Bound& inputs) const {
  Tensors values = joined(codec().inputs, inputs);
  for (Tensor& x : values) x = x.to(model.device());
  const Tensors results = network.call(codec().encode(values, nn::dtype_of_weights(network)));
  values = codec().decode(codec().gather(results), codec().given(values));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const PortCodec& port = codec().outputs.ports[i];
    values[i] = port.probabilities(values[i]);
    if (had_signature && !port.has_classes() && is_floating(values[i].dtype())) {
      values[i] = values[i].to(DType::float64);
    }
  }
  return values;
}

Linearization Engine::linearized(const Bound& inputs, bool in_float64) const {
  return {codec().inputs, outputs, inputs, in_float64,
          [this](const Bound& x) { return predict(x); }};
}

Tensor Engine::jacobians(const Bound& inputs) const {
  const Side& side = codec().inputs;
  // Each output then has one gradient, however many columns there are.
  const bool is_table = side.fields.size() > 1 && side.is_one_line() && makes_line(side);
  const Linearization at = linearized(
      is_table ? Bound{Bound::Form::line, {in_line(side, inputs)}} : inputs, /*in_float64=*/false);
  if (common_rows(at.prediction().tensors) != common_rows(inputs.tensors)) fail_jacobian();
  return at.jacobians();
}

}  // namespace glia::serve
