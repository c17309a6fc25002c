#include <glia/glia.hpp>
#include <glia/testing.hpp>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <limits>

#include "workloads.hpp"

namespace bench {
namespace {

using namespace glia;
using Tensors = std::vector<Tensor>;

constexpr std::string_view attention_memory = "attention-memory";

struct Options {
  int threads = 0;
  double seconds = 2;
  bool json = false;
  bool profile = false;
};

double megabytes(std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; }

/// Of this process so far. `getrusage` would also count the process that started it.
std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
    status.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

/// The time of each call after the warm-up, in ascending order.
std::vector<double> time_calls(const std::function<void()>& call, double seconds) {
  constexpr int warm_up = 3;
  constexpr std::size_t least_calls = 5;
  for (int i = 0; i < warm_up; ++i) call();
  std::vector<double> times;
  for (double total = 0; total < seconds || times.size() < least_calls; total += times.back()) {
    const double start = check::steady_seconds();
    call();
    times.push_back(check::steady_seconds() - start);
  }
  std::sort(times.begin(), times.end());
  return times;
}

void time_workload(const Workload& workload, const Options& options) {
  manual_seed(0);
  const Problem problem = workload.make();
  const std::vector<Parameter> parameters = problem.model.parameters();
  const optim::Adam adam(parameters, {.lr = 1e-4});
  const auto step = compile([&](const Tensors& batch) {
    Tensor loss = problem.loss(batch);
    adam.step(grad(loss, parameters));
    return loss;
  });

  const PlanReport plan = step.build(problem.batch);
  const std::vector<double> times = time_calls([&] { step(problem.batch); }, options.seconds);
  const double median = times[times.size() / 2];
  const double gflops = plan.flops() / median / 1e9;
  if (options.json) {
    fmt::print(R"({{"workload": "{}", "threads": {}, "step_ms": {:.4f}, "steps": {}, )"
               R"("gflops": {:.1f}, "kernels": {}, "arena_bytes": {}, "peak_resident_bytes": {}, )"
               R"("instruction_set": "{}"}})"
               "\n",
               workload.name, thread_count(), median * 1e3, times.size(), gflops,
               plan.kernels.size(), plan.arena_bytes, peak_resident_bytes(), instruction_set());
  } else {
    fmt::print("{:<11}{:9.3f} ms{:7.1f} GFLOP/s{:5} kernels  arena{:7.1f} MB  peak{:7.1f} MB\n",
               workload.name, median * 1e3, gflops, plan.kernels.size(),
               megabytes(plan.arena_bytes), megabytes(peak_resident_bytes()));
  }
  if (options.profile) {
    constexpr std::size_t most_repeats = 200;
    const int repeats = static_cast<int>(std::min(times.size(), most_repeats));
    (options.json ? std::cerr : std::cout) << step.profile(repeats, problem.batch) << '\n';
  }
}

/// Plans causal attention and its first derivatives, and runs nothing.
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
      fmt::print(R"({{"workload": "{}", "threads": {}, "length": {}, "arena_bytes": {}, )"
                 R"("scratch_bytes": {}, "output_bytes": {}, "score_matrix_bytes": {}}})"
                 "\n",
                 attention_memory, thread_count(), length, plan.arena_bytes, plan.scratch_bytes,
                 plan.output_bytes, scores);
    } else {
      fmt::print("attention at length {}: {:.1f} MB planned; the scores alone would be {:.1f} MB\n",
                 length, megabytes(total), megabytes(scores));
    }
  }
}

void run(const std::string& name, const Options& options) {
  if (name == attention_memory) report_attention_memory(options);
  for (const Workload& workload : workloads()) {
    if (name == workload.name) time_workload(workload, options);
  }
  std::cout.flush();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  std::vector<std::string> names;
  for (const bench::Workload& workload : bench::workloads()) names.emplace_back(workload.name);
  std::vector<std::string> known = names;
  known.emplace_back(bench::attention_memory);

  bench::Options options;
  CLI::App app("Times a training step: forward, loss, backward and Adam, in float32.",
               "glia-bench");
  app.add_option("workload", names, "What to run; by default all but attention-memory")
      ->check(CLI::IsMember(known));
  app.add_option("--threads", options.threads, "By default, as many as the process may use")
      ->check(CLI::Range(1, 4096));
  app.add_option("--seconds", options.seconds, "How long to time each workload")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  app.add_flag("--json", options.json, "Print a JSON object per line");
  app.add_flag("--profile", options.profile,
               "Also time each kernel; with --json the table goes to standard error");

  try {
    app.parse(argc, argv);
    glia::set_thread_count(options.threads);
    for (const std::string& name : names) bench::run(name, options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "glia-bench: " << error.what() << '\n';
    return 1;
  }
}
