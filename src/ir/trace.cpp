#include "ir/trace.hpp"

#include <utility>

namespace glia::ir {
namespace {

thread_local Trace* innermost = nullptr;

}  // namespace

Trace::Trace(bool is_literal) : outer_(std::exchange(innermost, this)), is_literal_(is_literal) {}

Trace::~Trace() { innermost = outer_; }

Trace* Trace::current() { return innermost; }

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

}  // namespace glia::ir
