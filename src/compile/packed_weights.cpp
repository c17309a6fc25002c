#include "compile/packed_weights.hpp"

#include "ir/lowering.hpp"

#include <algorithm>
#include <map>

namespace glia::ir {
namespace {

/// Whether an array is likely to be the same in the next call.
bool is_constant(const Array& array, const Graph& graph, const Trace& trace) {
  if (array.home == Home::constant) return !Value::of(graph.constants[array.index]).is_borrowed();
  if (array.home != Home::cell)
    return array.home == Home::argument && array.index >= graph.first_invariant;
  const Trace::CellUse& use = trace.cells[array.index];
  return use.cell->is_parameter && !use.has_history && !use.assigned.defined();
}

/// Whether an operand is all of its array, or one of several equal pieces. Forms of other slices,
/// such as those of each length, could pile up without end.
bool is_even_piece(const Access& access, const Array& array, const Graph& graph) {
  const std::int64_t bytes = bytes_of(access.layout.shape.numel(), access.dtype);
  const std::int64_t start =
      array.home == Home::constant ? Value::of(graph.constants[array.index]).offset : 0;
  return bytes > 0 && array.bytes % bytes == 0 &&
         bytes_of(start + access.layout.offset, access.dtype) % bytes == 0;
}

/// The products that would read one packed form of an array.
struct Readers {
  Operation pack;
  std::vector<std::size_t> tasks = {};
};

}  // namespace

std::vector<PackedWeight> pack_weights(std::vector<Task>& tasks, Graph& graph, const Trace& trace,
                                       const Backend& backend, int threads) {
  constexpr std::size_t least_sharers = 4;
  // By the array and the offset of the right side.
  std::map<std::pair<int, std::int64_t>, std::vector<std::size_t>> products;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const KernelSpec& spec = tasks[i].spec;
    if (spec.program.has_product && spec.head.inputs.size() == 2)
      products[{tasks[i].reads[1], spec.head.inputs[1].layout.offset}].push_back(i);
  }

  const bool calls_host =
      std::ranges::any_of(tasks, [](const Task& task) { return task.head().form == Form::host; });
  std::vector<PackedWeight> weights;
  std::multimap<std::size_t, Task> added;
  for (const auto& [key, users] : products) {
    const Array source = graph.arrays[key.first];
    const bool lasts =
        is_constant(source, graph, trace) && std::ranges::all_of(users, [&](std::size_t user) {
          return is_even_piece(tasks[user].spec.head.inputs[1], source, graph);
        });
    // A host call may assign to a cell between two products.
    if (!lasts && (users.size() < least_sharers || (calls_host && source.home == Home::cell)))
      continue;
    std::vector<Readers> forms;
    std::optional<Operation> packing;
    const KernelSpec* asked = nullptr;
    for (const std::size_t user : users) {
      KernelSpec& spec = tasks[user].spec;
      spec.threads = threads;
      // The steps of a loop are alike.
      if (asked == nullptr || asked->head != spec.head)
        packing = backend.packing_for(*(asked = &spec));
      if (!packing || is_void(*packing)) continue;
      auto form = std::ranges::find(forms, *packing, &Readers::pack);
      if (form == forms.end()) form = forms.insert(form, {*packing});
      form->tasks.push_back(user);
    }
    for (const auto& [pack, readers] : forms) {
      if (!lasts && readers.size() < least_sharers) continue;
      const int array = static_cast<int>(graph.arrays.size());
      graph.arrays.push_back({lasts ? Home::packed : Home::arena, lasts ? weights.size() : 0,
                              pack.outputs[0].layout.shape.numel()});
      if (lasts) {
        weights.push_back({{source.home, source.index}, std::make_shared<Operation>(pack)});
      } else {
        added.emplace(readers[0], task_for(pack, key.first, array))->second.position =
            tasks[readers[0]].position;
      }
      for (const std::size_t reader : readers) {
        tasks[reader].spec.head.inputs.push_back(pack.outputs[0]);
        tasks[reader].reads.insert(tasks[reader].reads.begin() + 2, array);
      }
    }
  }
  if (added.empty()) return weights;

  std::vector<Task> all;
  all.reserve(tasks.size() + added.size());
  auto next = added.begin();
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    for (; next != added.end() && next->first == i; ++next) all.push_back(std::move(next->second));
    all.push_back(std::move(tasks[i]));
  }
  tasks = std::move(all);
  return weights;
}

}  // namespace glia::ir
