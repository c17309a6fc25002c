// From the last step to the first, each step tries to sink into the earliest group that reads its
// result. All its other readers then still come later, so groups never form a cycle.
#include "compile/fusion.hpp"

#include "ir/lowering.hpp"

#include <algorithm>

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

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        readers_(graph.arrays.size()),
        follows_product_(graph.steps.size()),
        group_of_(graph.steps.size()) {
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
  }

  std::vector<Group> run() {
    for (int place = static_cast<int>(graph_.steps.size()) - 1; place >= 0; --place) {
      if (!sink(place)) start_group(place);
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

  void start_group(int place) {
    const Step& step = graph_.steps[place];
    const bool has_program = step.form() != Form::opaque && step.form() != Form::host;
    Shape walk;
    if (has_program) {
      const auto& side =
          step.form() == Form::reduction ? step.operation.inputs : step.operation.outputs;
      walk = refined(side[0].layout.shape, step).value();
    }
    groups_.push_back({.dtype = has_program ? working_dtype(step.operation) : std::nullopt});
    walks_.push_back(walk);
    join(place, groups_.size() - 1);
  }

  void join(int place, std::size_t group) {
    group_of_[place] = group;
    groups_[group].steps.push_back(place);
    if (graph_.steps[place].form() != Form::elementwise) groups_[group].head = place;
  }

  bool sink(int place) {
    const Step& step = graph_.steps[place];
    if (step.form() != Form::elementwise && step.form() != Form::product) return false;
    const std::vector<Reader>& readers = readers_[step.outputs[0]];
    if (readers.empty()) return false;
    std::size_t earliest = 0;  // Groups are numbered from the last.
    for (const Reader& reader : readers) earliest = std::max(earliest, group_of_[reader.step]);
    bool is_read_elsewhere = false;
    for (const Reader& reader : readers) {
      if (group_of_[reader.step] != earliest) {
        is_read_elsewhere = true;
      } else if (!reader.is_streamed) {
        return false;
      }
    }

    Group& group = groups_[earliest];
    if (group.steps.size() >= most_steps) return false;
    if (group.head >= 0 && follows_product_[place]) {
      // It costs least in its own product's kernel, unless a reduction spares it being stored.
      const bool is_spared =
          graph_.steps[group.head].form() == Form::reduction && !is_read_elsewhere;
      if (step.form() == Form::product || !is_spared) return false;
    }
    // A result in a narrower dtype has to be rounded, and so goes through memory.
    const std::optional<DType> dtype = working_dtype(step.operation);
    const DType result = step.operation.outputs[0].dtype;
    if (dtype && group.dtype && dtype != group.dtype) return false;
    if (result != DType::boolean && result != group.dtype) return false;
    const std::optional<Shape> walk = refined(walks_[earliest], step);
    if (!walk) return false;

    if (dtype) group.dtype = dtype;
    walks_[earliest] = *walk;
    join(place, earliest);
    return true;
  }

  const Graph& graph_;
  /// By array.
  std::vector<std::vector<Reader>> readers_;
  /// By step: whether it is a product, or could run in the kernel of one.
  std::vector<bool> follows_product_;
  std::vector<std::size_t> group_of_;
  std::vector<Group> groups_;
  /// By group: axes in which all its operands have strides.
  std::vector<Shape> walks_;
};

}  // namespace

std::vector<Group> fuse(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace glia::ir
