// One call of a compiled function.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/detail/per_thread.hpp>

#include "compile/plan_cache.hpp"
#include "core/backend.hpp"
#include "ir/checks.hpp"
#include "ir/observer.hpp"
#include "ir/padding.hpp"
#include "ir/views.hpp"

#include <algorithm>
#include <list>

namespace glia {
namespace detail {

struct Call::Lists {
  Packed arguments;
  Packed result;
  bool is_in_use = false;
};

namespace {

/// Calls nest when a compiled function is inlined, or runs inside a host call.
Call::Lists& unused_lists() {
  auto& all = per_thread<std::list<Call::Lists>>();
  const auto found =
      std::find_if(all.begin(), all.end(), [](auto& lists) { return !lists.is_in_use; });
  return found != all.end() ? *found : all.emplace_back();
}

PlanCache& checked(PlanCache* cache) {
  if (cache == nullptr) fail("an empty Compiled was called; make one with `compile`");
  return *cache;
}

void check_elements(const Packed& arguments) {
  for (const Tensor& argument : arguments.tensors) {
    if (argument.defined() && ir::Value::of(argument).is_traced()) {
      fail("compile: an argument of {} has no elements; only `build` takes placeholders",
           argument.type());
    }
  }
}

}  // namespace

Call::Call(PlanCache* cache) : cache_(checked(cache)), lists_(unused_lists()) {
  lists_.is_in_use = true;
}

Call::~Call() {
  for (Packed* packed : {&lists_.arguments, &lists_.result}) {
    packed->tensors.clear();
    packed->integers.clear();
    packed->names.clear();
  }
  lists_.is_in_use = false;
}

Packed& Call::arguments() { return lists_.arguments; }

Unpacker Call::run() {
  if (is_tracing() || ir::Observer::is_active()) {
    cache_.function(Unpacker(lists_.arguments), lists_.result);
  } else {
    check_elements(lists_.arguments);
    for (Tensor& argument : lists_.arguments.tensors) {
      // A gradient goes to the tensor that the call's history holds, which must not change.
      if (argument.defined() && has_history(argument)) argument = ir::owned(argument);
    }
    ir::pack_padding(lists_.arguments);
    cache_.replay(*cache_.traced_for(lists_.arguments), lists_.arguments, lists_.result, nullptr);
    ir::unpack_padding(lists_.result);
  }
  return Unpacker(lists_.result);
}

PlanReport Call::build() {
  ir::pack_padding(lists_.arguments);
  return cache_.traced_for(lists_.arguments)->plan().report;
}

PlanReport Call::profile(int repeats) {
  if (repeats < 1) fail("profile: needs at least 1 repeat, not {}", repeats);
  if (is_tracing()) fail("profile: cannot time a function while another is being traced");
  check_elements(lists_.arguments);
  ir::pack_padding(lists_.arguments);
  const auto traced = cache_.traced_for(lists_.arguments);
  const std::vector<ir::Launch>& launches = traced->plan().executable.launches;
  PlanReport report = traced->plan().report;
  std::vector times(report.kernels.size(), std::vector<double>(repeats));
  std::vector<double> seconds(launches.size());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    lists_.result.tensors.clear();
    cache_.replay(*traced, lists_.arguments, lists_.result, seconds.data());
    for (std::size_t i = 0, kernels = 0; i < launches.size(); ++i) {
      if (launches[i].phase == 0 || launches[i].kernel->communicates) ++kernels;
      times[kernels - 1][repeat] += seconds[i];
    }
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    std::sort(times[i].begin(), times[i].end());
    report.kernels[i].seconds = times[i][repeats / 2];
  }
  return report;
}

}  // namespace detail

Tensor placeholder(const TensorType& type) {
  ir::check_shape("placeholder", type.shape);
  backend_for(type.device);
  return ir::traced_input({type.dtype, dense(type.shape)}, type.device);
}

bool is_tracing() { return ir::Trace::current() != nullptr; }

}  // namespace glia
