// From the last step to the first, each step tries to sink into the earliest group that reads its
// result. All its other readers then still come later, so groups never form a cycle. A cheap step
// goes into all of them instead, and is never stored.
#include "compile/fusion.hpp"

#include "ir/lowering.hpp"

#include <algorithm>
#include <set>

namespace glia::ir {
namespace {

/// The tiles of a longer program would outgrow the first-level cache.
constexpr std::size_t most_steps = 32;

/// Whether a step reads an input element by element, in the order in which that is computed.
bool streams(const Graph& graph, const Step& step, std::size_t input) {
  const Access& access = step.operation.inputs[input];
  const Array& array = graph.arrays[step.inputs[input]];
  return (step.form() == Form::elementwise || step.form() == Form::reduction) &&
         array.producer >= 0 && is_dense(access.layout) &&
         bytes_of(access.layout.shape.numel(), access.dtype) == array.bytes;
}

/// The coarsest axes in which `walk` and a step's kernel can both count positions, if there are
/// any.
std::optional<Shape> refined(std::optional<Shape> walk, const Step& step) {
  const Operation& operation = step.operation;
  if (step.form() == Form::product) {
    return common_refinement(*walk, operation.outputs[0].layout.shape);
  }
  if (step.form() == Form::reduction) {
    Shape folded = operation.outputs[0].layout.shape;
    folded[1] = walk->numel() / folded.numel();
    walk = common_refinement(*walk, folded);
  }
  for (const Access& input : operation.inputs) {
    if (walk) walk = common_refinement(*walk, input.layout.shape);
  }
  return walk;
}

bool is_cheap(Op op, std::int64_t bytes) {
  // An array that outgrows the caches costs more to store and load than its exponentials do.
  constexpr std::int64_t beyond_caches = 8 << 20;
  constexpr std::array cheap{Op::copy,       Op::negate,   Op::abs,   Op::add,
                             Op::subtract,   Op::multiply, Op::equal, Op::less,
                             Op::less_equal, Op::where,    Op::relu};
  return std::ranges::count(cheap, op) > 0 || (op == Op::exp && bytes >= beyond_caches);
}

bool has_every_element(const Access& access) {
  return std::ranges::count(access.layout.strides, 0) == 0;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        readers_(graph.arrays.size()),
        follows_product_(graph.steps.size()),
        repeat_cost_(graph.steps.size()),
        groups_of_(graph.steps.size()) {
    for (int place = 0; place < std::ssize(graph.steps); ++place) {
      const Step& step = graph.steps[place];
      follows_product_[place] = step.form() == Form::product;
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        const bool is_streamed = streams(graph, step, i);
        readers_[step.inputs[i]].push_back({place, is_streamed});
        if (is_streamed && step.form() == Form::elementwise &&
            follows_product_[graph.arrays[step.inputs[i]].producer]) {
          follows_product_[place] = true;
        }
      }
    }
    for (int place = 0; place < std::ssize(graph.steps); ++place)
      repeat_cost_[place] = cost_to_repeat(place);
  }

  std::vector<Group> run() {
    for (int place = static_cast<int>(graph_.steps.size()) - 1; place >= 0; --place) {
      if (!repeat(place) && !sink(place) && !join_sibling(place)) start_group(place);
    }
    std::reverse(groups_.begin(), groups_.end());
    for (Group& group : groups_) std::reverse(group.steps.begin(), group.steps.end());
    return std::move(groups_);
  }

 private:
  struct Reader {
    int step;
    bool is_streamed;
  };

  /// The instructions that make a step's result from one array that is in memory anyway, and from
  /// smaller ones. 0 if the result is better stored.
  int cost_to_repeat(int place) const {
    constexpr int most = 5;
    constexpr std::int64_t least_bytes = 16 * 1024;
    const Step& step = graph_.steps[place];
    if (step.form() != Form::elementwise) return 0;
    const Array& result = graph_.arrays[step.outputs[0]];
    if (result.home != Home::arena || result.bytes < least_bytes ||
        !is_cheap(step.operation.op, result.bytes)) {
      return 0;
    }
    int source = -1;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (!has_every_element(step.operation.inputs[i])) continue;
      if (source >= 0 || !is_dense(step.operation.inputs[i].layout)) return 0;
      source = step.inputs[i];
    }
    if (source < 0) return 1;
    const Array& array = graph_.arrays[source];
    if (array.home == Home::cell || array.bytes > result.bytes) return 0;
    if (array.producer < 0) return 1;
    if (const int before = repeat_cost_[array.producer]; before > 0)
      return before < most ? before + 1 : 0;
    return readers_[source].size() > 1 || array.bytes < result.bytes ? 1 : 0;
  }

  /// The groups that read an array, from the last to the earliest.
  std::vector<std::size_t> groups_reading(int array) const {
    std::vector<std::size_t> found;
    for (const Reader& reader : readers_[array])
      found.insert(found.end(), groups_of_[reader.step].begin(), groups_of_[reader.step].end());
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  void start_group(int place) {
    const Step& step = graph_.steps[place];
    const bool has_program = step.form() != Form::opaque && step.form() != Form::host;
    Shape walk;
    if (has_program) {
      const auto& side =
          step.form() == Form::reduction ? step.operation.inputs : step.operation.outputs;
      walk = refined(side[0].layout.shape, step).value();
    }
    groups_.push_back({.steps = {place},
                       .head = step.form() != Form::elementwise ? place : -1,
                       .dtype = has_program ? working_dtype(step.operation) : std::nullopt});
    walks_.push_back(walk);
    groups_of_[place] = {groups_.size() - 1};
    if (step.form() == Form::reduction) reductions_.push_back(groups_.size() - 1);
  }

  bool fits(int place, std::size_t index) const {
    const Step& step = graph_.steps[place];
    const Group& group = groups_[index];
    if (group.steps.size() >= most_steps) return false;
    // A result in a narrower dtype has to be rounded, and so goes through memory.
    const std::optional<DType> dtype = working_dtype(step.operation);
    const DType result = step.operation.outputs[0].dtype;
    if (dtype && group.dtype && dtype != group.dtype) return false;
    if (result != DType::boolean && result != group.dtype) return false;
    return refined(walks_[index], step).has_value();
  }

  void join(int place, std::size_t index) {
    const Step& step = graph_.steps[place];
    Group& group = groups_[index];
    if (const std::optional<DType> dtype = working_dtype(step.operation)) group.dtype = dtype;
    walks_[index] = refined(walks_[index], step).value();
    groups_of_[place].push_back(index);
    group.steps.push_back(place);
    if (step.form() == Form::product) group.head = place;
  }

  /// Puts a cheap step in every group that reads it.
  bool repeat(int place) {
    if (repeat_cost_[place] == 0) return false;
    const int array = graph_.steps[place].outputs[0];
    const std::vector<std::size_t> groups = groups_reading(array);
    if (groups.size() < 2 || !std::ranges::all_of(readers_[array], &Reader::is_streamed) ||
        !std::ranges::all_of(groups, [&](std::size_t group) { return fits(place, group); })) {
      return false;
    }
    for (const std::size_t group : groups) join(place, group);
    return true;
  }

  bool sink(int place) {
    const Step& step = graph_.steps[place];
    if (step.form() != Form::elementwise && step.form() != Form::product) return false;
    const std::vector<std::size_t> groups = groups_reading(step.outputs[0]);
    if (groups.empty()) return false;
    const std::size_t earliest = groups.back();  // Groups are numbered from the last.
    for (const Reader& reader : readers_[step.outputs[0]]) {
      if (!reader.is_streamed && std::ranges::count(groups_of_[reader.step], earliest) > 0)
        return false;
    }
    const Group& group = groups_[earliest];
    if (group.head >= 0 && follows_product_[place]) {
      // It costs least in its own product's kernel, unless a reduction spares it being stored.
      const bool is_spared = graph_.steps[group.head].form() == Form::reduction &&
                             (groups.size() == 1 || repeat_cost_[place] > 0);
      if (step.form() == Form::product || !is_spared) return false;
    }
    if (is_random_mask(step) || !fits(place, earliest)) return false;
    join(place, earliest);
    return true;
  }

  /// It is small to store, and leaves the group that reads it free for another product.
  bool is_random_mask(const Step& step) const {
    return step.operation.outputs[0].dtype == DType::boolean &&
           std::ranges::any_of(step.inputs, [&](int array) {
             const int producer = graph_.arrays[array].producer;
             return producer >= 0 && graph_.steps[producer].operation.op == Op::uniform;
           });
  }

  /// The arrays that a step streams, and those that they are made from a few steps back.
  void add_sources(const Step& step, int depth, std::set<int>& sources) const {
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (!has_every_element(step.operation.inputs[i])) continue;
      if (!sources.insert(step.inputs[i]).second || depth == 0 || !streams(graph_, step, i))
        continue;
      const Step& producer = graph_.steps[graph_.arrays[step.inputs[i]].producer];
      if (producer.form() == Form::elementwise) add_sources(producer, depth - 1, sources);
    }
  }

  /// Lets a reduction share the pass of a later one over the same data.
  bool join_sibling(int place) {
    constexpr std::size_t longest_search = 4;
    constexpr int deepest = 3;
    const Step& step = graph_.steps[place];
    if (step.form() != Form::reduction || step.operation.inputs[0].layout.shape.numel() == 0)
      return false;
    const std::vector<std::size_t> readers = groups_reading(step.outputs[0]);
    for (std::size_t back = 1; back <= std::min(longest_search, reductions_.size()); ++back) {
      const std::size_t index = reductions_[reductions_.size() - back];
      const Step& other = graph_.steps[groups_[index].head];
      if (!readers.empty() && readers.back() >= index) return false;
      if (other.operation.outputs != step.operation.outputs || other.is_repeat != step.is_repeat ||
          walks_[index].numel() != step.operation.inputs[0].layout.shape.numel()) {
        continue;
      }
      std::set<int> own, others;
      add_sources(step, deepest, own);
      add_sources(other, deepest, others);
      const auto is_shared = [&](int array) { return others.contains(array); };
      if (std::ranges::none_of(own, is_shared) || !fits(place, index)) continue;
      join(place, index);
      return true;
    }
    return false;
  }

  const Graph& graph_;
  /// By array.
  std::vector<std::vector<Reader>> readers_;
  /// By step: whether it is a product, or could run in the kernel of one.
  std::vector<bool> follows_product_;
  std::vector<int> repeat_cost_;
  std::vector<std::vector<std::size_t>> groups_of_;
  std::vector<Group> groups_;
  /// By group: axes in which all its operands have strides.
  std::vector<Shape> walks_;
  /// The groups that end in reductions.
  std::vector<std::size_t> reductions_;
};

}  // namespace

std::vector<Group> fuse(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace glia::ir
