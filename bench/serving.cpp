// Inference as users meet it: a model file behind a `Predictor`, and GPT-2 token by token.
#include "measure.hpp"

#include <glia/testing.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <iostream>
#include <thread>

namespace bench {

using namespace glia;

namespace {

void print_time(const Options& options, std::string_view name, double seconds) {
  if (options.json) {
    fmt::print(R"({{"workload": "{}", "threads": {}, "step_ms": {:.6f}}})"
               "\n",
               name, thread_count(), seconds * 1e3);
  } else {
    fmt::print("{:<11}{:12.4f} ms\n", name, seconds * 1e3);
  }
}

/// A solver's arrays: the inputs, and room for the outputs.
class Caller {
 public:
  Caller(const Predictor& model, const TensorMap& given) : model_(model), results_(model(given)) {
    for (const auto& [name, values] : given) add(inputs_, name, values);
    for (const auto& [name, values] : results_) add(outputs_, name, values.to(DType::float32));
  }

  void operator()() const { model_(inputs_, outputs_); }
  const Tensor& first_result() const { return results_.begin()->second; }

 private:
  void add(Predictor::Arrays& arrays, const std::string& name, const Tensor& values) {
    const auto bytes = values.read<std::byte>();
    arrays.emplace_back(names_.emplace_back(name),
                        memory_.emplace_back(bytes.begin(), bytes.end()).data(), values.shape(),
                        values.dtype());
  }

  const Predictor& model_;
  TensorMap results_;
  std::deque<std::string> names_;
  std::deque<std::vector<std::byte>> memory_;
  Predictor::Arrays inputs_, outputs_;
};

/// The median time of a call. Short calls are timed in runs, since the clock takes time too, and
/// one that far outlasts `seconds` is timed once.
double time_of(const Caller& call, double seconds) {
  const auto time_one = [&] {
    const double start = check::steady_seconds();
    call();
    return check::steady_seconds() - start;
  };
  if (time_one() > 4 * seconds) return time_one();
  const int run = std::clamp(static_cast<int>(1e-4 / time_one()), 1, 100);
  const auto calls = [&] {
    for (int i = 0; i < run; ++i) call();
  };
  return median(time_calls(calls, seconds)) / run;
}

}  // namespace

void time_model_file(const Options& options) {
  const Predictor model(options.model, options.device);
  const TensorMap inputs = read_arrays(options.inputs);
  std::vector<double> times(options.callers);
  {
    std::vector<std::jthread> others;
    for (double& time : std::span(times).subspan(1))
      others.emplace_back([&] { time = time_of({model, inputs}, options.seconds); });
    const Caller own(model, inputs);
    times[0] = time_of(own, options.seconds);
    if (!options.outputs.empty()) write_npy(options.outputs, own.first_result());
  }
  double calls_per_second = 0;
  for (const double time : times) calls_per_second += 1 / time;
  print_time(options, "model", 1 / calls_per_second);
  if (!options.profile) return;

  Tensors listed;
  for (const auto& field : model.signature()->inputs) listed.push_back(inputs[field.name]);
  const NoGrad no_history;
  const auto network = compile([&](const Tensors& x) { return model.model().call(x); });
  (options.json ? std::cerr : std::cout) << network.profile(20, listed) << '\n';
}

void time_compiled_call(const Options& options) {
  constexpr int calls = 1000;
  const auto add = compile([](const Tensor& a, const Tensor& b) { return a + b; });
  const Tensor x = ones({4});
  const auto repeated = [&] {
    for (int i = 0; i < calls; ++i) add(x, x);
  };
  print_time(options, "call", median(time_calls(repeated, options.seconds)) / calls);
}

void time_generation(const Options& options) {
  const nn::GPT2 model({});
  model.eval();
  model.to(options.dtype);
  model.to(options.device);
  const NoGrad no_history;
  const std::int64_t context = options.size.context > 0 ? options.size.context : 512;
  const std::vector<nn::KeyValueCache> caches = model.make_caches(1);
  const auto extend = compile([&](const Tensor& tokens) { return model.extend(tokens, caches); });
  const Tensor prompt = randint(0, 1000, {1, context}).to(options.device);
  const Tensor token = slice(prompt, 1, 0, 1);
  extend(prompt);
  const auto rewind = [&] {
    for (const auto& cache : caches) cache.length.assign(scalar(context, DType::int64));
  };
  const auto call = [&] {
    extend(token);
    model.synchronize();
  };
  print_time(options, "generate", median(time_calls(call, options.seconds, rewind)));
  rewind();
  if (options.profile) (options.json ? std::cerr : std::cout) << extend.profile(20, token) << '\n';
}

}  // namespace bench
