#include "train/replication.hpp"

#include <glia/dist/data_parallel.hpp>
#include <glia/ops/creation.hpp>
#include <glia/text.hpp>

#include "dist/agreement.hpp"
#include "ops/replicas.hpp"
#include "signature/codec.hpp"

namespace glia::dist {

Communicator current_replicas() {
  return ir::replicas() ? Communicator(ir::replicas()) : Communicator();
}

Config describe_fields(const Signature* signature) {
  if (signature == nullptr) return {};
  const auto describe = [](const std::vector<Field>& fields, const std::vector<Port>& ports) {
    Config side;
    for (const Field& field : fields) side.set(field.name, field.shape);
    for (const Port& port : ports) side.set("port " + port.name, text_list(port.fields));
    return side;
  };
  return {{"inputs", describe(signature->inputs, signature->input_ports)},
          {"outputs", describe(signature->outputs, signature->output_ports)}};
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
  lines += to_string(model.without_signature().config()) + '\n';
  for (const auto& [path, module] : model.named_modules()) {
    if (const auto signature = module.signature())
      lines += fmt::format("{} {}\n", path, to_string(describe_fields(signature.get())));
  }
  return lines;
}

void share_fault(const Communicator& ranks, const std::string& own) {
  const int culprit = first_rank_where(ranks, !own.empty());
  if (culprit < ranks.size())
    fail_together("rank {}: {}", culprit, broadcast_text(ranks, own, culprit));
}

TensorMap sum_by_name(const Communicator& ranks, const TensorMap& own) {
  const int first = first_rank_where(ranks, !own.empty());
  if (first == ranks.size()) return {};
  TensorMap totals;
  for (const auto& [name, like] : ranks.broadcast(own, first))
    totals.set(name, ranks.sum(own.empty() ? zeros_like(like) : own[name]));
  return totals;
}

void broadcast_cells(const Communicator& ranks, const std::vector<Cell>& cells) {
  if (ranks.size() == 1) return;
  for (const Cell& cell : cells) cell.assign(ranks.broadcast_async(cell).wait());
}

void broadcast_signature(const Communicator& ranks, detail::SignatureSlot* slot) {
  if (ranks.size() == 1 || slot == nullptr) return;
  const std::string own = to_json(slot->codec->signature.to_config());
  const std::string roots = broadcast_text(ranks, own);
  if (roots != own) slot->replace(Signature::from_config(config_from_json(roots, "")));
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
  for (const auto& [path, module] : model.named_modules())
    broadcast_signature(replicas, module.signature_slot());
}

DataParallel::DataParallel(const nn::Module& model, const Communicator& ranks) {
  guarded(ranks, [&] { replicate(ranks, ranks, model); });
  outer_ = ir::set_replicas(ranks.transport());
}

DataParallel::~DataParallel() { ir::set_replicas(std::move(outer_)); }

Alone::Alone() : outer_(ir::set_replicas(nullptr)) {}

Alone::~Alone() { ir::set_replicas(std::move(outer_)); }

}  // namespace glia::dist
