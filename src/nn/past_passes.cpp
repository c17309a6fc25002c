#include "nn/past_passes.hpp"

#include <glia/autodiff.hpp>
#include <glia/compile.hpp>

#include "core/fail.hpp"
#include "ir/trace.hpp"

#include <algorithm>

namespace glia::nn {
namespace {

constexpr std::size_t most_passes = 1024;

std::uint64_t version_of(const Module& module) {
  std::uint64_t version = 0;
  for (const Parameter& parameter : module.parameters())
    version += ir::CellState::of(parameter)->changed_at;
  return 2 * version + module.training();
}

/// Gives the cells other values while it lives.
class Substitution {
 public:
  explicit Substitution(CellValues values) : values_(std::move(values)) {
    for (const auto& [cell, value] : values_) locks_.push_back(ir::CellState::of(cell)->lock());
    swap();
  }
  ~Substitution() { swap(); }
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

 private:
  void swap() {
    for (auto& [cell, value] : values_) cell.assign(std::exchange(value, detach(cell.value())));
  }

  CellValues values_;
  std::vector<std::unique_lock<std::recursive_mutex>> locks_;
};

}  // namespace

PastPasses::Input::Input(const Tensor& x) {
  if (!x.defined()) return;
  const ir::Value& value = ir::Value::of(x);
  elements = value.storage;
  if (value.is_traced()) elements = ir::Value::handle(x);
  layout = value.layout();
}

bool PastPasses::Input::is(const Input& other) const {
  return !elements.owner_before(other.elements) && !other.elements.owner_before(elements) &&
         layout == other.layout;
}

void PastPasses::add(const Module& module, const std::vector<Tensor>& inputs, CellValues before,
                     bool is_built) {
  // Only a traced input ties the pass to its own trace.
  const auto is_traced = [](const Tensor& x) {
    return x.defined() && ir::Value::of(x).is_traced();
  };
  if (is_tracing() != std::ranges::any_of(inputs, is_traced)) return;
  ir::Node::skip_serial();
  Pass pass{{inputs.begin(), inputs.end()},
            std::move(before),
            version_of(module),
            is_built && !is_tracing()};
  const std::lock_guard lock(mutex_);
  std::erase_if(passes_, [&](const Pass& old) {
    const auto is_gone = [](const Input& x) { return x.elements.expired(); };
    return old.is_repeated || std::ranges::all_of(old.inputs, is_gone) ||
           (old.version != pass.version && !old.is_built) ||
           std::ranges::equal(old.inputs, pass.inputs, &Input::is);
  });
  if (passes_.size() == most_passes) passes_.pop_back();
  passes_.push_front(std::move(pass));
}

CellValues PastPasses::take(const Module& module, const std::vector<Tensor>& inputs) {
  const std::vector<Input> given(inputs.begin(), inputs.end());
  const std::uint64_t version = version_of(module);
  const std::lock_guard lock(mutex_);
  auto pass = std::ranges::find_if(passes_, [&](const Pass& each) {
    return std::ranges::equal(each.inputs, given, &Input::is);
  });
  if (pass == passes_.end()) {
    // A build's caller may wrap or copy the same numbers anew.
    pass = passes_.begin();
    const auto shape_of = [](const Input& x) { return x.layout.shape; };
    if (pass == passes_.end() || !pass->is_built || pass->is_repeated || is_tracing() ||
        !std::ranges::equal(pass->inputs, given, {}, shape_of, shape_of)) {
      return {};
    }
  }
  const bool is_awaited = !std::exchange(pass->is_repeated, true) && pass->is_built;
  if (pass->version == version) return pass->before;
  if (!is_awaited) return {};
  fail(
      "backward: the weights or the mode have changed since the forward pass; run `forward` again");
}

void PastPasses::repeat(const Module& module, const std::vector<Tensor>& inputs,
                        const std::function<void()>& action) {
  const Substitution as_before(take(module, inputs));
  action();
}

}  // namespace glia::nn
