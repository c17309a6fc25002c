// Matrix products and convolutions.
#include "cuda/primitives.hpp"
#include "cuda/queue.hpp"
#include "cuda/vendor/blas.hpp"
#include "cuda/vendor/dnn.hpp"

#include <algorithm>

namespace glia::cuda {
namespace {

/// Where the result of a library's call goes.
class Epilogue {
 public:
  Epilogue(Steps& steps, const KernelSpec& spec) : steps_(steps), program_(spec.program) {
    const Operands& at = steps.operands;
    // A library would write a cell even after a bad index.
    if (spec.writes_cell || at.stores.size() != 1) return;
    if (at.stores[0].dtype == program_.dtype && is_dense(at.stores[0].layout))
      store_ = &at.stores[0];
  }

  /// Not null if all that the program does is to add this to each row. The libraries' ReLU is of no
  /// use, as it may turn NaN into 0.
  const Array* bias(std::int64_t columns) const {
    const auto& code = program_.code;
    if (store_ == nullptr || code.size() != 1 || code[0].op != ir::Op::add ||
        program_.loads.size() != 1) {
      return nullptr;
    }
    const Array& load = steps_.operands.loads[0];
    const Layout rows{{program_.count / columns, columns}, {0, 1}, load.layout.offset};
    return load.dtype == program_.dtype && coalesced(load.layout) == coalesced(rows) ? &load
                                                                                     : nullptr;
  }

  /// Has `call(result)` add the step that writes the product, and sees to the rest.
  void after(bool has_bias, const std::function<void(const Array&)>& call) const {
    if (store_ != nullptr && (has_bias || program_.code.empty())) return call(*store_);
    const Array product = steps_.reserve(program_.dtype, dense({program_.count}));
    call(product);
    run_on(operand(product));
  }

  void run_on(const Object& product) const {
    steps_.for_each(program_.count, program_of(program_, steps_.operands, &product));
  }

 private:
  Steps& steps_;
  const ir::Program& program_;
  /// The program's only one, if a library can write it.
  const Array* store_ = nullptr;
};

/// An argument of a compiled function may start at any element, and the next call's at another.
bool is_aligned(const std::byte* data) {
  return std::bit_cast<std::uintptr_t>(data) % wide_alignment == 0;
}

/// A dense array that is copied in the calls in which it is not aligned.
class Aligned {
 public:
  Aligned(Steps& steps, const Array& array, std::int64_t count)
      : own_(array.first()),
        bytes_(bytes_of(count, array.dtype)),
        spare_(own_.buffer == Place::scratch ? own_ : steps.reserve(bytes_)) {}

  std::byte* in(const ir::Frame& frame, Stream stream) const {
    if (is_aligned(own_.in(frame))) return own_.in(frame);
    copy_on_device(spare_.in(frame), own_.in(frame), bytes_, stream);
    return spare_.in(frame);
  }

 private:
  Place own_;
  std::int64_t bytes_;
  Place spare_;
};

/// A dense copy, which is transposed in memory if the matrices are.
Array packed(Steps& steps, const Array& matrices, DType dtype) {
  const std::size_t rank = matrices.shape().size();
  Shape order = identity_order(rank);
  if (matrices.layout.strides[rank - 2] == 1) std::swap(order[rank - 2], order[rank - 1]);
  Array copy = steps.reserve(dtype, dense(matrices.shape(), order));
  steps.copy(matrices, copy);
  return copy;
}

/// False if cuBLASLt has nothing for it.
bool add_gemm(Steps& steps, const Epilogue& epilogue, const Array& a, const Array& b,
              GemmArguments arguments, const Array* bias) {
  arguments.adds_bias = bias != nullptr;
  const auto find = [&](std::uint32_t alignment) {
    const Turn turn;
    return Gemm::find(arguments, alignment);
  };
  const auto wide = find(wide_alignment), narrow = find(size_of(arguments.result_dtype));
  if (!wide || !narrow) return false;
  const Place workspace =
      steps.reserve(std::max(wide->workspace_bytes(), narrow->workspace_bytes()));
  epilogue.after(arguments.adds_bias, [&](const Array& result) {
    const std::array places{b.first(), a.first(), result.first()};
    std::optional<Aligned> added;
    if (bias != nullptr) added.emplace(steps, *bias, arguments.result.rows);
    steps.add([=](const ir::Frame& frame, Stream stream) {
      const auto [first, second, out] =
          std::array{places[0].in(frame), places[1].in(frame), places[2].in(frame)};
      const Gemm& gemm =
          is_aligned(first) && is_aligned(second) && is_aligned(out) ? *wide : *narrow;
      gemm.run({first, second, added ? added->in(frame, stream) : nullptr, out},
               workspace.in(frame), stream);
    });
  });
  return true;
}

void add_product(Steps& steps, const KernelSpec& spec, Array a, Array b, Precision precision) {
  constexpr std::int64_t deepest_for_dots = 8;
  const Epilogue epilogue(steps, spec);
  const DType dtype = spec.program.dtype;
  const DType factors = precision == Precision::bfloat16 ? DType::bfloat16 : dtype;
  const bool suits_library = a.shape().back() > deepest_for_dots;
  for (Array* factor : {&a, &b}) {
    if (factors == dtype && (!suits_library || transposes_of(factor->layout))) continue;
    *factor = packed(steps, *factor, factors);
  }
  if (suits_library && transposes_of(a.layout) && transposes_of(b.layout)) {
    GemmArguments arguments = gemm_arguments(a.layout, b.layout);
    arguments.factor_dtype = factors;
    arguments.result_dtype = dtype;
    arguments.allows_tf32 = precision == Precision::tf32;
    const Array* bias = arguments.batch == 1 ? epilogue.bias(b.shape().back()) : nullptr;
    if (bias != nullptr && add_gemm(steps, epilogue, a, b, arguments, bias)) return;
    if (add_gemm(steps, epilogue, a, b, arguments, nullptr)) return;
  }
  const Object left = matrices(a, batch_rank_of(a)), right = matrices(b, batch_rank_of(b));
  epilogue.run_on(Object::from("products", "Dots", {type_name(dtype), left.type(), right.type()})
                      .with(left, right));
}

/// `other` is the weights, [outputs, taps * channels], or else the result's gradient, as
/// [batch * places, outputs].
void add_convolution(Steps& steps, const KernelSpec& spec, Convolver::Goal goal, Array x,
                     Array other) {
  const auto& settings = spec.head.attributes.as<ir::Convolution>();
  const ir::Windows& windows = settings.windows;
  const bool is_forward = goal == Convolver::Goal::output;
  const std::int64_t batch = x.shape()[0], channels = x.shape()[2];
  std::shared_ptr<const Convolver> convolver;
  if (auto arguments =
          convolution_arguments(windows, batch, channels, other.shape()[is_forward ? 0 : 1])) {
    arguments->dtype = x.dtype;
    arguments->allows_tf32 = settings.precision != Precision::full;
    const Turn turn;
    convolver = Convolver::find(*arguments, goal);
  }
  if (!convolver) {
    const Array patches =
        steps.reserve(x.dtype, dense({batch * windows.places(), windows.taps() * channels}));
    steps.fill(patches, over_windows("Patches", windows, row_major(steps, x)));
    const Array transposed = other.viewed(permuted(other.layout, {1, 0}));
    return add_product(steps, spec, is_forward ? patches : transposed,
                       is_forward ? transposed : patches, settings.precision);
  }

  // cuDNN gives no float32 for bfloat16 factors, but TF32 multiplies such numbers exactly.
  const bool rounds = settings.precision == Precision::bfloat16;
  for (Array* factor : {&x, &other}) {
    if (!rounds && is_dense(factor->layout)) continue;
    const Array original = std::exchange(*factor, steps.reserve(x.dtype, dense(factor->shape())));
    steps.copy(original, *factor, rounds);
  }
  const Place workspace = steps.reserve(convolver->workspace_bytes());
  Epilogue(steps, spec).after(/*has_bias=*/false, [&](const Array& result) {
    const Aligned input(steps, x, x.shape().numel()), factor(steps, other, other.shape().numel());
    steps.add([=, out = result.first()](const ir::Frame& frame, Stream stream) {
      std::byte *w = factor.in(frame, stream), *y = out.in(frame);
      if (!is_forward) std::swap(w, y);
      convolver->run(input.in(frame, stream), w, y, workspace.in(frame), stream);
    });
  });
}

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    add_product(steps, spec, at.inputs[0], at.inputs[1], spec.head.attributes.as<Precision>());
  });
}

std::unique_ptr<Kernel> prepare_convolve(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const Array w = row_major(steps, at.inputs[1]);
    const Layout rows = reshaped(w.layout, {w.shape()[0], w.shape()[1] * w.shape()[2]}).value();
    add_convolution(steps, spec, Convolver::Goal::output, at.inputs[0], w.viewed(rows));
  });
}

std::unique_ptr<Kernel> prepare_convolve_weights(const KernelSpec& spec) {
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    const Array& gradient = at.inputs[0];
    add_convolution(steps, spec, Convolver::Goal::weights_gradient, at.inputs[1],
                    gradient.viewed(permuted(gradient.layout, {1, 0})));
  });
}

}  // namespace glia::cuda
