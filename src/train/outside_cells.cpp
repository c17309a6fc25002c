#include "train/outside_cells.hpp"

#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "io/model_archive.hpp"
#include "ir/cell_observer.hpp"
#include "ir/observer.hpp"
#include "ir/trace.hpp"
#include "train/spread_state.hpp"

#include <algorithm>
#include <unordered_set>

namespace glia {
namespace {

/// Lists the cells that its thread uses while it lives, and then undoes what was assigned to them.
class Rehearsal final : public ir::CellObserver {
 public:
  Rehearsal() { bystander = this; }
  ~Rehearsal() override {
    bystander = outer_;
    for (; !assigned_.empty(); assigned_.pop_back())
      assigned_.back().first.assign(assigned_.back().second);
  }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  std::vector<Cell> used;

 private:
  void on_read(const Cell& cell) override { used.push_back(cell); }
  void on_assign(const Cell& cell) override {
    used.push_back(cell);
    if (!is_tracing()) assigned_.emplace_back(cell, ir::CellState::of(cell)->contents);
  }

  ir::CellObserver* const outer_ = bystander;
  std::vector<std::pair<Cell, Tensor>> assigned_;
};

constexpr std::string_view flags_name = "trainable";

std::string rank_prefix(int rank) { return fmt::format("{}/", rank); }

bool are_identical(const TensorMap& a, const TensorMap& b) {
  return std::ranges::equal(a, b, [](const TensorMap::Entry& x, const TensorMap::Entry& y) {
    return x.second.shape() == y.second.shape() &&
           std::ranges::equal(x.second.read<std::byte>(), y.second.read<std::byte>());
  });
}

}  // namespace

OutsideCells::OutsideCells(const Role& role, const Criterion& criterion,
                           const optim::Optimizer& optimizer, const TrainOptions& options,
                           const Dataset& data)
    : role_(role), criterion_(criterion), optimizer_(optimizer), options_(options) {
  if (criterion.is_encoded() || role.pipeline != nullptr || data.size() == 0) return;
  // Batch norm needs two samples.
  std::vector<std::int64_t> indices(
      std::max<std::int64_t>(std::min(data.size(), options.batch_size / role.replicas.size()),
                             std::min<std::int64_t>(options.batch_size, 2)));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i % data.size();
  const GeneratorScope same_noise{Generator()};
  batch_ = on_device(data.batch(indices), role.model.device());
}

void OutsideCells::compute_loss() const {
  if (options_.objective) {
    options_.objective.terms(batch_);
  } else {
    const Batch encoded = criterion_.encode(batch_);
    criterion_.terms(role_.model.without_signature().call(Criterion::inputs_in(encoded)), encoded);
  }
}

std::vector<Parameter> OutsideCells::find() const {
  std::unordered_set<const void*> known{default_generator().state().id()};
  for (const Parameter& parameter : role_.model.parameters()) known.insert(parameter.id());
  for (const Cell& buffer : dist::buffers_of(role_.model)) known.insert(buffer.id());
  std::vector<Parameter> found;
  const auto add = [&](const Cell& cell) {
    if (known.insert(cell.id()).second)
      found.push_back(ir::CellState::parameter(ir::CellState::of(cell)));
  };
  std::ranges::for_each(optimizer_.parameters(), add);
  if (batch_.empty()) return found;
  for (const std::string& name : optimizer_.state().names())
    known.insert(optimizer_.cell(name).id());

  const Rehearsal rehearsal;
  if (options_.compile) {
    const ir::Trace computes_nothing;
    compute_loss();
  } else {
    const ir::Observer opens_compiled_calls([](const ir::Observed& /*operation*/) {});
    compute_loss();
  }
  std::ranges::for_each(rehearsal.used, add);
  return found;
}

TensorMap OutsideCells::gather() const {
  TensorMap own;
  std::vector<std::uint8_t> flags;
  for (const Parameter& cell : find()) {
    own.set(std::to_string(flags.size()), ir::CellState::of(cell)->contents);
    flags.push_back(cell.trainable() ? 1 : 0);
  }
  own.set(flags_name, tensor(flags));
  const dist::Communicator& world = role_.world;
  const bool is_as_root = world.size() > 1 && are_identical(own, world.broadcast(own));
  Archive part;
  if (world.is_root() || !is_as_root) io::add_under(rank_prefix(world.rank()), own, part.tensors);
  return gather_archives(world, part).tensors;
}

void OutsideCells::restore(const TensorMap& gathered, std::int64_t ranks) const {
  const TensorMap roots = io::under(rank_prefix(0), gathered);
  if (roots.size() < gathered.size() && ranks != role_.world.size()) {
    dist::fail_together(
        "cannot resume on {} ranks, as each of {} had values of its own outside the model",
        role_.world.size(), ranks);
  }
  TensorMap stored = io::under(rank_prefix(role_.world.rank()), gathered);
  if (stored.empty()) stored = roots;
  const auto flags = stored[flags_name].to_vector<std::uint8_t>();
  const std::vector<Parameter> cells = find();
  Names before, now;
  for (std::size_t i = 0; i < flags.size(); ++i)
    before.push_back(to_string(stored[std::to_string(i)].to(Device::cpu()).type()));
  for (const Parameter& cell : cells)
    now.push_back(to_string(TensorType{cell.shape(), cell.dtype()}));
  if (before != now) {
    fail(
        "cannot resume, because the parameters, buffers and generators that the step uses outside "
        "the model were [{}], and are now [{}]",
        quoted_list(before), quoted_list(now));
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i].assign(stored[std::to_string(i)]);
    cells[i].set_trainable(flags[i] != 0);
  }
}

}  // namespace glia
