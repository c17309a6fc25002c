#include "train/replication.hpp"

#include <glia/dist/data_parallel.hpp>

#include "dist/agreement.hpp"
#include "ops/replicas.hpp"

namespace glia::dist {

Communicator current_replicas() {
  return ir::replicas() ? Communicator(ir::replicas()) : Communicator();
}

std::string describe_model(const nn::Module& model) {
  std::string lines;
  for (const auto& [path, parameter] : model.named_parameters()) {
    lines += fmt::format("{}: {}{}\n", path, on_any_rank(parameter.type()),
                         parameter.trainable() ? "" : ", frozen");
  }
  for (const auto& [path, buffer] : model.named_buffers()) {
    lines += fmt::format("{}: {}\n", path, on_any_rank(buffer.type()));
  }
  return lines + to_string(model.config()) + '\n';
}

void broadcast_cells(const Communicator& ranks, const std::vector<Cell>& cells) {
  if (ranks.size() == 1) return;
  for (const Cell& cell : cells) cell.assign(ranks.broadcast_async(cell).wait());
}

std::vector<Cell> buffers_of(const nn::Module& model) {
  std::vector<Cell> cells;
  for (const auto& [path, buffer] : model.named_buffers()) cells.push_back(buffer);
  return cells;
}

void replicate(const Communicator& world, const Communicator& replicas, const nn::Module& model) {
  if (replicas.size() == 1) return;
  require_same(world, replicas, "models", describe_model(model));
  const std::vector<Parameter> parameters = model.parameters();
  broadcast_cells(replicas, {parameters.begin(), parameters.end()});
  broadcast_cells(replicas, buffers_of(model));
}

DataParallel::DataParallel(const nn::Module& model, const Communicator& ranks) {
  guarded(ranks, [&] { replicate(ranks, ranks, model); });
  outer_ = ir::set_replicas(ranks.transport());
}

DataParallel::~DataParallel() { ir::set_replicas(std::move(outer_)); }

Alone::Alone() : outer_(ir::set_replicas(nullptr)) {}

Alone::~Alone() { ir::set_replicas(std::move(outer_)); }

}  // namespace glia::dist
