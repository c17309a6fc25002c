#include "ir/trace.hpp"

#include "ir/history.hpp"
#include "ir/views.hpp"

#include <algorithm>
#include <utility>

namespace glia::ir {
namespace {

thread_local Trace* innermost = nullptr;

}  // namespace

Trace::Trace(bool is_literal) : outer_(std::exchange(innermost, this)), is_literal_(is_literal) {}

Trace::Trace(Nested /*tag*/) : Trace(is_literal()) {
  enclosing_ = outer_ != nullptr ? outer_->enclosing_ : nullptr;
}

Trace::~Trace() { innermost = outer_; }

Trace* Trace::current() { return innermost; }

Trace* Trace::enclosing() { return innermost != nullptr ? innermost->enclosing_ : nullptr; }

Trace* Trace::holder_of(const CellState& cell) {
  Trace* trace = innermost;
  while (trace != enclosing() && !trace->places_.contains(&cell)) trace = trace->outer_;
  return trace;
}

void Trace::assume(std::function<bool()> holds) {
  if (enclosing_ != nullptr) enclosing_->assumptions.push_back(std::move(holds));
}

bool Trace::is_literal() { return innermost != nullptr && innermost->is_literal_; }

Trace::CellUse& Trace::use(const std::shared_ptr<CellState>& cell) {
  const auto [place, is_new] = places_.try_emplace(cell.get(), cells.size());
  if (is_new) {
    const TensorType& type = cell->type;
    cells.push_back({cell, traced_input({type.dtype, dense(type.shape)}, type.device)});
  }
  return cells[place->second];
}

Trace::FlagUse& Trace::use(const std::shared_ptr<FlagState>& flag) {
  const auto [place, is_new] = places_.try_emplace(flag.get(), flags.size());
  if (is_new) flags.push_back({flag});
  return flags[place->second];
}

Tensor Trace::read_anew(const Tensor& borrowed) {
  const Value& value = Value::of(borrowed);
  auto known = std::ranges::find_if(borrowed_, [&](const auto& entry) {
    const Value& other = Value::of(entry.first);
    return other.storage == value.storage && other.offset == value.offset &&
           other.type == value.type && other.strides == value.strides;
  });
  if (known == borrowed_.end()) {
    // The plan borrows the memory anew, so it can tell when the lender has dropped the tensor.
    assume([lender = std::weak_ptr(value.storage)] { return !lender.expired(); });
    const Device device = borrowed.device();
    const memory::Tier tier = tier_of(device);
    const Access access{borrowed.dtype(), {borrowed.shape(), value.strides}};
    const auto cell = std::make_shared<CellState>();
    cell->type = value.type;
    cell->contents = Value::tensor(std::make_shared<Value>(
        access, device, std::make_shared<Storage>(value.pin(Use::read, tier).data(), tier)));
    cells.push_back({cell, traced_input(access, device)});
    known = borrowed_.insert(known, {borrowed, contiguous(cells.back().initial)});
  }
  return value.has_history ? with_gradient_of(borrowed, known->second) : known->second;
}

Tensor Trace::as_of_now(const Tensor& borrowed) {
  if (innermost == nullptr || !Value::of(borrowed).is_borrowed()) return borrowed;
  innermost->assume([] { return false; });
  const std::unique_ptr<Trace, void (*)(Trace*)> paused(std::exchange(innermost, nullptr),
                                                        [](Trace* trace) { innermost = trace; });
  return copy(borrowed);
}

}  // namespace glia::ir
