#pragma once

#include <glia/glia.hpp>
#include <glia/testing.hpp>

#include <chrono>
#include <cstdio>

/// Prints what a compiled step costs at the first weights, which it leaves as they are.
inline void report_costs(const glia::Compiled<glia::Tensor()>& step,
                         const glia::optim::Optimizer& optimizer) {
  const auto start = std::chrono::steady_clock::now();
  const glia::PlanReport plan = step.build();
  const std::chrono::duration<double, std::milli> planning =
      std::chrono::steady_clock::now() - start;
  std::printf("milliseconds to plan: %.1f\n", planning.count());
  std::printf("megabytes of the plan: %.1f\n",
              1e-6 * static_cast<double>(plan.arena_bytes + plan.scratch_bytes + plan.plan_bytes));

  const glia::TensorMap state = optimizer.state();
  optimizer.set_lr(0);
  const glia::check::BenchmarkResult time =
      glia::check::benchmark([&] { step(); }, {.warmup = 1, .repeats = 5});
  std::printf("milliseconds a step: %.2f\n", 1e3 * time.median);
  optimizer.load_state(state);
}
