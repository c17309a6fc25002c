#include "onnx/export/loops.hpp"

#include "ir/loop.hpp"

namespace glia::onnx {
namespace {

Wire entry_at(Wiring& wiring, const Wire& sequence, const std::string& place) {
  return {wiring.writer.emit("Gather", {sequence.name, place}),
          sequence.dtype,
          {sequence.shape.begin() + 1, sequence.shape.end()}};
}

}  // namespace

/// "Loop" stacks a row for each round that it does. So a loop that may stop early carries its
/// stacks in the state, and has its count of rounds there too.
std::vector<Wire> write_loop(
    Wiring& wiring, const Twins& node, const std::vector<Wire>& inputs,
    const std::function<std::vector<Wire>(const std::vector<Wire>&)>& write_round) {
  const auto& loop = node.first().attributes.as<ir::Loop>();
  Writer& writer = wiring.writer;
  std::vector<Wire> given, outputs;
  for (const Wire& input : inputs) given.push_back(wiring.whole(input));
  const std::string limit = given[0].name, one = writer.number(1, DType::int64);
  given.erase(given.begin());
  for (std::size_t i = 0; i < node.first().outputs.size(); ++i)
    outputs.push_back({"", node.first().outputs[i].type.dtype, node.shape(i)});

  Names operands{limit, loop.has_condition ? given[0].name : writer.number(1, DType::boolean),
                 writer.number(0, DType::int64)};
  const std::size_t carried = 1 + (loop.is_fixed ? loop.state : loop.results());
  for (std::size_t i = 1; i < carried; ++i) {
    const Wire zero{writer.number(0, outputs[i].dtype), outputs[i].dtype, {}};
    operands.push_back(i <= loop.state
                           ? given[i - 1].name
                           : wiring.whole(wiring.broadcast(zero, outputs[i].shape)).name);
  }

  const Graph body = wiring.subgraph([&] {
    Graph graph;
    const auto add = [&](std::vector<ValueInfo>& infos, const std::string& name, DType dtype,
                         std::size_t rank) {
      infos.push_back({name, written_dtype(dtype), Shape::filled(rank, dynamic), Names(rank)});
      return name;
    };
    const std::string round = add(graph.inputs, writer.unused_name("round"), DType::int64, 0);
    const std::string goes_on = add(graph.inputs, writer.unused_name("goes_on"), DType::boolean, 0);
    Names state;
    for (std::size_t i = 0; i < carried; ++i)
      state.push_back(add(graph.inputs, writer.unused_name("state"), outputs[i].dtype,
                          outputs[i].shape.size()));
    const std::string place =
        loop.is_reversed ? writer.emit("Sub", {writer.emit("Sub", {limit, one}), round}) : round;
    for (std::size_t i = 0; i < loop.state + loop.sequences; ++i)
      given[i] = i < loop.state ? Wire{state[1 + i], given[i].dtype, given[i].shape}
                                : entry_at(wiring, given[i], place);

    std::vector<Wire> results = write_round(given);
    for (Wire& result : results) result = wiring.whole(result);
    add(graph.outputs, loop.has_condition ? results[0].name : goes_on, DType::boolean, 0);
    add(graph.outputs, writer.emit("Add", {state[0], one}), DType::int64, 0);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool is_carried_stack = i >= loop.state && !loop.is_fixed;
      const std::string name =
          !is_carried_stack
              ? results[i].name
              : writer.emit("ScatterND",
                            {state[1 + i], writer.emit("Reshape", {place, writer.integers({1, 1})}),
                             writer.emit("Unsqueeze", {results[i].name, writer.integers({0})})});
      add(graph.outputs, name, results[i].dtype,
          results[i].shape.size() + (is_carried_stack ? 1 : 0));
    }
    return graph;
  });

  const Names names = writer.emit(
      {.op = "Loop", .inputs = operands, .bodies = {body}, .body_names = {"body"}}, outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].name = names[i];
    if (i < carried) continue;
    // Without any round, a runtime does not learn the shape of a row.
    if (!is_fixed(outputs[i].shape[0]) || outputs[i].shape[0][0] == 0) {
      outputs[i].name = writer.emit("Reshape", {names[i], wiring.sizes.vector(outputs[i].shape)},
                                    {{"allowzero", 1}});
    }
    if (!loop.is_reversed) continue;
    const Size length = wiring.sizes.fit(outputs[i].shape[0]);
    outputs[i] = wiring.slice(outputs[i], 0, length - 1, length, -1);
  }
  return outputs;
}

}  // namespace glia::onnx
