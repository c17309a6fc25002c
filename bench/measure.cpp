#include "measure.hpp"

#include <glia/testing.hpp>

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <limits>

namespace bench {

using namespace glia;

namespace {

double megabytes(std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; }

/// So that one workload's peak is not taken for the next one's.
void forget_peak() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
}

/// `getrusage` would also count the process that started this one.
std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
    status.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

Size size_for(const Workload& workload, Size size) {
  for (const auto field :
       {&Size::width, &Size::depth, &Size::batch, &Size::heads, &Size::context}) {
    if (size.*field == 0) size.*field = workload.usual.*field;
    if (size.*field != 0 && workload.usual.*field == 0) {
      throw InputError(fmt::format("{} has no such size", workload.name));
    }
  }
  return size;
}

/// Sizes within an eighth of `usual`, alternately above and below it. They come round again only
/// once their plans are forgotten.
std::int64_t changed(std::int64_t usual, std::int64_t call) {
  constexpr std::int64_t least = 8 * 33;
  if (usual < least)
    throw InputError(fmt::format("--changing-batch needs a batch of {} or more", least));
  const std::int64_t distance = call / 2 % (usual / 8) + 1;
  return call % 2 == 0 ? usual + distance : usual - distance;
}

/// The share of the arithmetic that is in kernels which use at least nine tenths of the threads.
double parallel_share(const PlanReport& plan) {
  double flops = 0;
  for (const KernelReport& kernel : plan.kernels) {
    if (10 * kernel.threads >= 9 * thread_count()) flops += kernel.flops;
  }
  return flops / plan.flops();
}

/// Collects the times of calls until there are enough.
class Stopwatch {
 public:
  explicit Stopwatch(double seconds) : seconds_(seconds) {}

  void start() { start_ = check::steady_seconds(); }
  void stop() {
    const double taken = check::steady_seconds() - start_;
    if (++calls_ <= warm_up) return;
    times_.push_back(taken);
    seconds_ -= taken;
  }
  bool has_enough() const { return seconds_ <= 0 && times_.size() >= least_calls; }
  std::vector<double> sorted() {
    std::sort(times_.begin(), times_.end());
    return times_;
  }

 private:
  static constexpr std::size_t warm_up = 3, least_calls = 5;

  double seconds_;
  double start_ = 0;
  std::size_t calls_ = 0;
  std::vector<double> times_;
};

template <class T>
T largest(const dist::Communicator& ranks, T own) {
  return ranks.size() == 1 ? own : ranks.max(tensor<T>({own})).template item<T>();
}

void convert(Tensors& batch, const Options& options) {
  for (Tensor& part : batch) {
    if (is_floating(part.dtype())) part = part.to(options.dtype);
    part = part.to(options.device);
  }
}

}  // namespace

std::vector<double> time_calls(const std::function<void()>& call, double seconds,
                               const std::function<void()>& prepare,
                               const dist::Communicator& ranks) {
  Stopwatch watch(seconds);
  while (largest(ranks, !watch.has_enough())) {
    prepare();
    watch.start();
    call();
    watch.stop();
  }
  return watch.sorted();
}

void time_workload(const Workload& workload, const Options& options) {
  forget_peak();
  manual_seed(0);
  const Size size = size_for(workload, options.size);
  const Problem problem = workload.make(size);
  problem.model.to(options.dtype);
  problem.model.to(options.device);
  const std::vector<Parameter> parameters = problem.model.parameters();
  const optim::Adam adam(parameters, {.lr = 1e-4});
  const dist::DataParallel together(problem.model, options.ranks);
  const auto step = compile([&](const Tensors& batch) {
    Tensor loss = problem.loss(batch);
    adam.step(grad(loss, parameters));
    return loss;
  });
  const auto predict = compile([&](const Tensors& batch) {
    const NoGrad no_history;
    return problem.model.call({batch.begin(), batch.end() - (batch.size() > 1 ? 1 : 0)})[0];
  });
  const auto& function = options.inference ? predict : step;

  Tensors batch;
  const auto draw = [&](std::int64_t samples) {
    batch = problem.make_batch(samples);
    convert(batch, options);
  };
  draw(size.batch);
  const double start = check::steady_seconds();
  const PlanReport plan = function.build(batch);
  const double planning = check::steady_seconds() - start;
  std::int64_t calls = 0;
  const auto change_batch = [&] {
    if (options.changing_batch) draw(changed(size.batch, calls++));
  };
  // Two runs that agree in this have taken the same first step.
  const Tensor first = function(batch);
  const double first_results = mean(function(batch) + first).item<double>();
  const bool must_wait = options.device != Device::cpu();
  const auto call = [&] {
    function(batch);
    if (must_wait) problem.model.synchronize();
  };
  const std::vector<double> times = time_calls(call, options.seconds, change_batch, options.ranks);
  const std::int64_t peak = largest(options.ranks, peak_resident_bytes());
  constexpr std::size_t most_repeats = 200;
  const int repeats = static_cast<int>(std::min(times.size(), most_repeats));
  const PlanReport profile = options.profile ? function.profile(repeats, batch) : PlanReport();
  if (!options.ranks.is_root()) return;

  const double gflops = plan.flops() / median(times) / 1e9;
  if (options.json) {
    fmt::print(R"({{"workload": "{}", "ranks": {}, "threads": {}, "step_ms": {:.5f}, "steps": {}, )"
               R"("gflops": {:.1f}, "plan_ms": {:.2f}, "kernels": {}, "parallel_share": {:.3f}, )"
               R"("parameters": {}, "arena_bytes": {}, "spill_bytes": {}, )"
               R"("peak_resident_bytes": {}, "first_results": {}, )"
               R"("device": "{}", "instruction_set": "{}", "bfloat16_instructions": {}}})"
               "\n",
               workload.name, options.ranks.size(), thread_count(), median(times) * 1e3,
               times.size(), gflops, planning * 1e3, plan.kernels.size(), parallel_share(plan),
               problem.model.parameter_count(), plan.arena_bytes, plan.spill_bytes, peak,
               first_results, to_string(options.device), instruction_set(),
               has_bfloat16_instructions());
  } else {
    fmt::print(
        "{:<11}{:9.3f} ms{:7.1f} GFLOP/s{:5} kernels  plan{:6.1f} ms  arena{:7.1f} MB  peak{:7.1f} "
        "MB\n",
        workload.name, median(times) * 1e3, gflops, plan.kernels.size(), planning * 1e3,
        megabytes(plan.arena_bytes), megabytes(peak));
  }
  if (options.profile) (options.json ? std::cerr : std::cout) << profile << '\n';
}

void time_pipeline(const Workload& workload, const Options& options) {
  forget_peak();
  manual_seed(0);
  const Size size = size_for(workload, options.size);
  const dist::Grid grid(options.ranks, options.stages);
  const std::int64_t samples = size.batch * grid.data().size();
  Stopwatch watch(options.seconds);
  const auto lap = [&](Progress& progress) {
    watch.stop();
    progress.stop = watch.has_enough();
    watch.start();
  };
  TrainOptions settings{.steps = 1 << 30, .batch_size = samples, .callbacks = {{.on_step = lap}}};
  Tensors batch;
  const dist::Pipeline pipeline = [&] {
    const Problem problem = workload.make(size);
    if (!problem.comparison) throw InputError(std::string(workload.name) + " has no pipeline");
    problem.model.to(options.dtype);
    problem.model.to(options.device);
    settings.loss = *problem.comparison;
    batch = problem.make_batch(samples);
    convert(batch, options);
    return dist::Pipeline(problem.model.as<nn::Sequential>(), grid,
                          {.micro_batches = options.micro_batches, .input = batch[0].type()});
  }();
  const History history = train(pipeline, Dataset(batch[0], batch[1]),
                                optim::Adam(pipeline.parameters(), {.lr = 1e-4}), settings);
  const std::int64_t peak = largest(options.ranks, peak_resident_bytes());
  if (!options.ranks.is_root()) return;

  const double step_ms = median(watch.sorted()) * 1e3;
  if (options.json) {
    fmt::print(R"({{"workload": "{}", "ranks": {}, "threads": {}, "step_ms": {:.5f}, "steps": {}, )"
               R"("stages": {}, "micro_batches": {}, "peak_resident_bytes": {}}})"
               "\n",
               workload.name, options.ranks.size(), thread_count(), step_ms,
               history.batch_losses.size(), options.stages, pipeline.micro_batches(), peak);
  } else {
    fmt::print("{:<11}{:9.3f} ms  {} stages  {} micro-batches  peak{:7.1f} MB\n", workload.name,
               step_ms, options.stages, pipeline.micro_batches(), megabytes(peak));
  }
}

void report_attention_memory(const Options& options) {
  constexpr std::int64_t heads = 8, width = 64;
  const auto passes = compile([](const Tensors& inputs) {
    const Tensors qkv{watch(inputs[0]), watch(inputs[1]), watch(inputs[2])};
    const Tensor mixed = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.is_causal = true});
    return grad(sum(square(mixed)), qkv);
  });
  for (const std::int64_t length : {1024, 8192}) {
    const PlanReport plan = passes.build(Tensors(3, placeholder({{1, heads, length, width}})));
    const std::int64_t total = plan.arena_bytes + plan.scratch_bytes + plan.output_bytes;
    const std::int64_t scores = heads * length * length * std::int64_t{sizeof(float)};
    if (options.json) {
      fmt::print(
          R"({{"workload": "attention-memory", "threads": {}, "length": {}, "arena_bytes": {}, )"
          R"("scratch_bytes": {}, "output_bytes": {}, "score_matrix_bytes": {}}})"
          "\n",
          thread_count(), length, plan.arena_bytes, plan.scratch_bytes, plan.output_bytes, scores);
    } else {
      fmt::print("attention at length {}: {:.1f} MB planned; the scores alone would be {:.1f} MB\n",
                 length, megabytes(total), megabytes(scores));
    }
  }
}

}  // namespace bench
