#include <glia/context.hpp>
#include <glia/dist/grid.hpp>
#include <glia/ops/creation.hpp>

#include "core/transport.hpp"
#include "dist/agreement.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

namespace glia::dist {
namespace {

Communicator consecutive(const Communicator& world, int stages) {
  require_same(world, "pipelines", fmt::format("{} stages", stages));
  if (stages < 1 || world.size() % stages != 0) {
    fail_together("{} pipeline stages need a number of ranks that is a multiple of that, not {}",
                  stages, world.size());
  }
  return world.split(world.rank() / stages);
}

/// For each rank of the world, the first rank of its part.
Shape leaders(const Communicator& world, const Communicator& part) {
  return gather_numbers(world, part.min(scalar(world.rank(), DType::int32)).item<int>());
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

Grid::Grid(const Communicator& world, int stages) : Grid(world, consecutive(world, stages)) {}

Grid Grid::by_node(const Communicator& world) { return {world, world.split_by_node()}; }

Grid Grid::by_colour(const Communicator& world, int colour) { return {world, world.split(colour)}; }

Grid::Grid(Communicator world, Communicator pipeline)
    : world_(std::move(world)),
      pipeline_(std::move(pipeline)),
      node_(world_.split_by_node()),
      pipelines_(leaders(world_, pipeline_)),
      nodes_(leaders(world_, node_)) {
  require_same(world_, "pipelines", counted(pipeline_.size(), "stage"));
  // Every stage must number the pipelines alike, even if their ranks interleave.
  const std::set<std::int64_t> firsts(pipelines_.begin(), pipelines_.end());
  const auto position = std::distance(firsts.begin(), firsts.find(pipelines_[world_.rank()]));
  data_ = Communicator(world_.transport()->split(pipeline_.rank(), static_cast<int>(position)));
}

// GCC does not apply the header's visibility to a friend.
[[gnu::visibility("default")]] std::ostream& operator<<(std::ostream& out, const Grid& grid) {
  std::map<std::int64_t, std::size_t> node_numbers;
  std::map<std::int64_t, std::vector<int>> pipelines;
  for (int rank = 0; rank < grid.world_.size(); ++rank) {
    node_numbers.emplace(grid.nodes_[rank], node_numbers.size());
    pipelines[grid.pipelines_[rank]].push_back(rank);
  }
  out << counted(grid.world_.size(), "rank") << " on " << counted(node_numbers.size(), "node");
  if (grid.pipeline_.size() == 1) return out << ", data-parallel\n";
  out << fmt::format(", as {} of {} stages\n", counted(pipelines.size(), "pipeline"),
                     grid.pipeline_.size());
  int number = 0;
  for (const auto& [first, ranks] : pipelines) {
    std::vector<std::size_t> nodes;
    for (const int rank : ranks) nodes.push_back(node_numbers[grid.nodes_[rank]]);
    out << fmt::format("pipeline {}: ranks {} on nodes {}\n", number++, fmt::join(ranks, ", "),
                       fmt::join(nodes, ", "));
  }
  return out;
}

Device choose_device(std::string_view name, const Communicator& ranks) {
  Device device = parse_device(name);
  if (name == "cuda")
    device.index = ranks.split_by_node().rank() % std::max(cuda_device_count(), 1);
  Context{.device = device}.synchronize();
  return device;
}

}  // namespace glia::dist
