#include "compile/random_program.hpp"

#include <glia/autodiff.hpp>
#include <glia/custom.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace glia::test {
namespace {

using Run = RandomProgram::Run;

constexpr double inexact = std::numeric_limits<double>::infinity();
/// bfloat16 holds all whole numbers up to here, and float32 sums of many of their products.
constexpr double most_exact = 256;
constexpr double most_drawn = 3;
constexpr std::int64_t most_elements = 40000;

Tensor draw(const TensorType& type, std::mt19937& random) {
  std::vector<std::int64_t> values(type.shape.numel());
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(random() % 7) - 3;
  return tensor(values, type.shape).to(type.dtype);
}

/// Adds steps to a program and runs each at once, so that later ones know its type.
class Builder {
 public:
  explicit Builder(std::uint32_t seed) : random_(seed), is_large_(seed % 8 == 0) {}

  RandomProgram build() {
    using Move = void (Builder::*)();
    const std::vector<std::pair<Move, int>> weighted{
        {&Builder::unary, 4},   {&Builder::binary, 9},   {&Builder::choose, 2},
        {&Builder::smooth, 2},  {&Builder::convert, 2},  {&Builder::view, 7},
        {&Builder::join, 2},    {&Builder::product, 4},  {&Builder::reduce, 4},
        {&Builder::index, 1},   {&Builder::window, 1},   {&Builder::attend, 1},
        {&Builder::derive, 2},  {&Builder::assign, 2},   {&Builder::swap, 1},
        {&Builder::descend, 1}, {&Builder::call_host, 1}};
    std::vector<Move> moves;
    for (const auto& [move, weight] : weighted) moves.insert(moves.end(), weight, move);

    const DType dtype = one_of({DType::float32, DType::float32, DType::float64});
    source({some_shape(), dtype});
    for (std::int64_t left = 2 + below(20); left > 0; --left) (this->*moves[below(moves.size())])();
    for (Id id = 0; id < run_.values.size(); ++id) {
      if (used_[id] ? chance(12) : !chance(8)) return_value(id);
    }
    if (chance(4)) return_value(program_.results.empty() ? 0 : program_.results.back());
    return std::move(program_);
  }

 private:
  using Id = std::size_t;
  using Function = std::function<Tensor(const Tensors&)>;

  std::int64_t below(std::size_t count) { return static_cast<std::int64_t>(random_() % count); }
  bool chance(int one_in) { return below(one_in) == 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  std::int64_t some_size() {
    if (chance(60)) return 0;
    return is_large_ && chance(2) ? one_of({33, 64, 130, 257}) : one_of({1, 2, 3, 4, 5, 6, 8, 17});
  }

  Shape some_shape() {
    Shape shape;
    for (int rank = one_of({0, 1, 2, 2, 2, 3, 3, 4}); rank > 0; --rank) {
      shape.push_back(some_size());
      if (shape.numel() > most_elements) shape.back() = 1;
    }
    return shape;
  }

  Tensor value(Id id) const { return run_.values[id]; }
  bool is_exact(Id id) const { return bounds_[id] != inexact; }

  /// `bound` limits the magnitude of a value that holds whole numbers.
  Id add(const std::string& text, double bound, RandomProgram::Step step) {
    run_.values.push_back(step(run_));
    program_.steps.push_back(std::move(step));
    const Id id = bounds_.size();
    const DType dtype = value(id).dtype();
    bounds_.push_back(dtype == DType::uint8 ? 255 : dtype == DType::boolean ? 1 : bound);
    used_.push_back(false);
    program_.text += fmt::format("v{} = {}  // {}\n", id, text, value(id).type());
    if (bounds_[id] <= most_exact || !is_exact(id)) return id;
    if (bound > 0x1p24 && is_floating(dtype)) {
      bounds_[id] = inexact;
      return id;
    }
    return apply("mod 7", {id}, 6, [](const Tensors& x) { return mod(x[0], 7); });
  }

  Id apply(const std::string& name, const std::vector<Id>& ids, double bound, Function function) {
    std::string text = name + " of";
    for (const Id id : ids) {
      used_[id] = true;
      text += fmt::format(" v{}", id);
    }
    return add(text, bound, [=](const Run& run) {
      Tensors operands;
      for (const Id id : ids) operands.push_back(run.values[id]);
      return function(operands);
    });
  }

  /// A step whose elements are those of one value.
  Id rearrange(const std::string& name, Id id,
               const std::function<Tensor(const Tensor&)>& function) {
    return apply(name, {id}, bounds_[id], [=](const Tensors& x) { return function(x[0]); });
  }

  void return_value(Id id) {
    program_.results.push_back(id);
    program_.text += fmt::format("return v{}\n", id);
  }

  // Operands

  std::size_t new_cell(const TensorType& type, double bound) {
    program_.initial_cells.push_back(draw(type, random_));
    cells_.push_back(program_.make_cells().back());
    cell_bounds_.push_back(bound);
    return cells_.size() - 1;
  }

  Id read(std::size_t cell) {
    return add(fmt::format("cell {}", cell), cell_bounds_[cell],
               [=](const Run& run) { return run.cells[cell].value(); });
  }

  /// A new argument, cell or captured constant.
  Id source(const TensorType& type) {
    if (chance(3)) return read(new_cell(type, most_exact));
    if (chance(8)) {
      Tensor captured = draw(type, random_);
      return add("constant", most_drawn, [=](const Run&) { return captured; });
    }
    if (chance(10)) return add("ones", 1, [=](const Run&) { return ones(type.shape, type.dtype); });
    const std::size_t place = arguments_.size();
    program_.argument_types.push_back(type);
    arguments_.push_back(draw(type, random_));
    return add(fmt::format("argument {}", place), most_drawn, [=](const Run& run) {
      return is_floating(type.dtype) ? watch(run.arguments[place]) : run.arguments[place];
    });
  }

  /// Mostly one of the latest values, so that chains grow.
  Id pick() {
    const std::size_t count = bounds_.size();
    return count - 1 - below(chance(3) ? count : std::min<std::size_t>(count, chance(2) ? 1 : 3));
  }

  Id as(Id id, DType dtype) {
    if (value(id).dtype() == dtype) return id;
    return rearrange("conversion", id, [=](const Tensor& x) { return x.to(dtype); });
  }

  Id pick_number() {
    const Id id = pick();
    return value(id).dtype() == DType::boolean ? as(id, DType::float32) : id;
  }

  Id pick_real() {
    const Id id = pick();
    return value(id).dtype() == DType::float64 ? id : as(id, DType::float32);
  }

  Id pick_exact() {
    const Id id = pick_number();
    return is_exact(id) ? id : source(value(id).type());
  }

  /// A real value in at least so many axes.
  Id pick_of_rank(std::int64_t rank) {
    const Id id = pick_real();
    Shape shape = value(id).shape();
    if (shape.size() >= rank) return id;
    while (shape.size() < rank) shape.insert(below(shape.size() + 1), 1);
    return rearrange("reshape", id, [=](const Tensor& x) { return reshape(x, shape); });
  }

  /// A value of this type, if possible made from one that exists.
  Id operand(const Shape& shape, DType dtype, bool must_be_exact) {
    const bool tolerates_rounding = dtype == DType::float32 || dtype == DType::float64;
    for (int attempt = 0; attempt < 6; ++attempt) {
      Id id = below(bounds_.size());
      if (value(id).numel() != shape.numel()) continue;
      if (!is_exact(id) && (must_be_exact || !tolerates_rounding)) continue;
      if (value(id).rank() > 1 && chance(3)) id = rearrange("transpose", id, swap_last_axes);
      if (value(id).shape() != shape) {
        id = rearrange("reshape", id, [=](const Tensor& x) { return reshape(x, shape); });
      }
      return as(id, dtype);
    }
    if (shape.size() < 2 || !chance(3)) return source({shape, dtype});
    Shape stored = shape;
    std::swap(stored[shape.size() - 2], stored.back());
    return rearrange("transpose", source({stored, dtype}), swap_last_axes);
  }

  static Tensor swap_last_axes(const Tensor& x) { return transpose(x); }

  /// A value that broadcasts with `other`, and is exact if that is needed.
  Id partner(Id other, bool must_be_exact = false) {
    if (chance(10)) return other;
    Shape shape = value(other).shape();
    for (std::int64_t& size : shape) {
      if (size == 1 && value(other).numel() < 1000 && chance(3)) size = 3;
      if (chance(5)) size = 1;
    }
    if (!shape.empty() && chance(5)) shape.erase(0);
    return operand(shape, value(other).dtype(), must_be_exact);
  }

  // Moves

#define APPLY(ids, bound, expression) \
  apply(#expression, ids, bound, [=](const Tensors& x) { return expression; })
#define REARRANGE(id, expression) \
  rearrange(#expression, id, [=](const Tensor& x) { return expression; })

  void unary() {
    const Id a = pick_exact();
    const std::vector ids{a};
    switch (below(6)) {
      case 0:
        APPLY(ids, bounds_[a], relu(x[0]));
        break;
      case 1:
        APPLY(ids, bounds_[a], -abs(x[0]));
        break;
      case 2:
        APPLY(ids, 2 * bounds_[a] + 1, 2 * x[0] + 1);
        break;
      case 3:
        APPLY(ids, bounds_[a], x[0] * 1 + 0);
        break;
      case 4:
        APPLY(ids, bounds_[a], detach(x[0]));
        break;
      default:
        APPLY(ids, bounds_[a], floor_divide(x[0], 2));
    }
  }

  void binary() {
    const Id a = pick_number();
    const Id b = partner(a);
    const std::vector ids = chance(2) ? std::vector{a, b} : std::vector{b, a};
    const double total = bounds_[a] + bounds_[b];
    switch (below(total == inexact ? 3 : 4)) {
      case 0:
        APPLY(ids, total, x[0] + x[1]);
        break;
      case 1:
        APPLY(ids, total, x[0] - x[1]);
        break;
      case 2:
        APPLY(ids, bounds_[a] * bounds_[b], x[0] * x[1]);
        break;
      default:
        APPLY(ids, total, maximum(x[0], x[1]));
    }
  }

  void choose() {
    const Id a = pick_exact();
    const std::vector compared{a, partner(a, true)};
    const Id mask = chance(2) ? APPLY(compared, 1, x[0] < x[1]) : APPLY(compared, 1, x[0] == x[1]);
    if (chance(3)) return;
    const DType dtype = one_of({value(a).dtype(), DType::float32, DType::float64, DType::int64});
    const std::vector ids{mask, operand(value(mask).shape(), dtype, false)};
    APPLY(ids, bounds_[ids[1]], where(x[0], x[1], 1));
  }

  void smooth() {
    const std::vector ids{pick_of_rank(1)};
    const std::int64_t axis = below(value(ids[0]).rank());
    switch (below(6)) {
      case 0:
        APPLY(ids, inexact, tanh(x[0] / 8));
        break;
      case 1:
        APPLY(ids, inexact, gelu(x[0] / 8));
        break;
      case 2:
        APPLY(ids, inexact, x[0] / sqrt(square(x[0]) + 3));
        break;
      case 3:
        APPLY(ids, inexact, layer_norm(x[0], {}, {}, 1.0));
        break;
      case 4:
        APPLY(ids, inexact, softmax(x[0], axis, 0.125));
        break;
      default:
        APPLY(ids, inexact, log_softmax(x[0], axis, 0.125));
    }
  }

  void convert() {
    as(pick_exact(), one_of({DType::float32, DType::float64, DType::bfloat16, DType::int64,
                             DType::int32, DType::uint8, DType::boolean}));
  }

  void view() {
    const Id a = value(bounds_.size() - 1).rank() > 0 ? bounds_.size() - 1 : pick_of_rank(1);
    Shape shape = value(a).shape();
    const std::int64_t axis = below(shape.size());
    const std::int64_t other = below(shape.size());
    const std::int64_t start = below(shape[axis] / 2 + 1);
    const std::int64_t stop = shape[axis] - below(2);
    const std::int64_t step = 1 + below(2);
    switch (below(7)) {
      case 0:
        REARRANGE(a, move_axis(x, axis, other));
        break;
      case 1:
        REARRANGE(a, transpose(x, axis, other));
        break;
      case 2:
        REARRANGE(a, flip(x, axis));
        break;
      case 3:
        REARRANGE(a, flatten(x, std::min(axis, other), std::max(axis, other)));
        break;
      case 4:
        std::swap(shape[axis], shape[other]);
        REARRANGE(a, reshape(x, shape));
        break;
      case 5:
        shape.insert(axis, shape.numel() * 3 < most_elements ? 3 : 1);
        REARRANGE(a, broadcast_to(unsqueeze(x, axis), shape));
        break;
      default:
        rearrange(fmt::format("slice {}:{}:{} on axis {}", start, stop, step, axis), a,
                  [=](const Tensor& x) { return slice(x, axis, start, stop, step); });
    }
  }

  void join() {
    const Id a = pick_of_rank(1);
    if (value(a).numel() > most_elements) return;
    Shape shape = value(a).shape();
    const std::int64_t axis = below(shape.size());
    if (chance(2)) shape[axis] = below(4);
    std::vector ids{a, operand(shape, value(a).dtype(), false)};
    if (chance(3)) ids.push_back(a);
    apply(fmt::format("concat on axis {}", axis), ids, std::max(bounds_[a], bounds_[ids[1]]),
          [=](const Tensors& x) { return concat(x, axis); });
  }

  void product() {
    const Id a = pick_of_rank(2);
    Shape shape = chance(2) ? value(a).shape() : Shape{0, 0};
    const std::int64_t depth = shape[shape.size() - 2] = value(a).size(-1);
    shape.back() = chance(3) ? value(a).size(-2) : some_size();
    const std::int64_t rows = value(a).shape().range(0, value(a).rank() - 1).numel();
    if (std::max(shape.numel(), rows * shape.back()) > most_elements) shape.back() = 1;
    const std::vector ids{a, operand(shape, value(a).dtype(), false)};
    APPLY(ids, bounds_[a] * bounds_[ids[1]] * (depth + 1), matmul(x[0], x[1]));
  }

  void reduce() {
    const Id a = pick_number();
    Axes axes;
    for (std::int64_t axis = 0; axis < value(a).rank(); ++axis) {
      if (chance(2)) axes.push_back(axis);
    }
    const bool keep = chance(2);
    const std::string over = " over " + to_string(axes);
    const std::int64_t count = value(a).numel();
    if (count == 0 || !is_exact(a) || !chance(3)) {
      apply("sum" + over, {a}, bounds_[a] * (count + 1),
            [=](const Tensors& x) { return sum(x[0], axes, keep); });
    } else if (chance(4)) {
      apply("argmin" + over, {a}, count,
            [=](const Tensors& x) { return argmin(x[0], axes, keep); });
    } else {
      rearrange("max" + over, a, [=](const Tensor& x) { return max(x, axes, keep); });
    }
  }

  void index() {
    const Id a = pick_of_rank(1);
    const std::int64_t axis = below(value(a).rank());
    const std::int64_t size = value(a).size(axis);
    if (size == 0 || value(a).numel() / size * 5 > most_elements) return;
    std::vector ids{operand({5}, DType::int64, true)};
    ids = {a, APPLY(ids, size, mod(x[0], size))};
    ids.push_back(APPLY(ids, bounds_[a], index_select(x[0], axis, x[1])));
    if (chance(2)) APPLY(ids, 6 * bounds_[a], index_add(x[0], axis, x[1], x[2]));
  }

  void window() {
    const Id a = pick_of_rank(one_of({3, 4}));
    const Tensor input = value(a);
    if (input.rank() > 5 || input.numel() == 0 || input.numel() * 9 > most_elements) return;
    Shape taps = Shape::filled(input.rank(), 3);
    taps[1] = input.size(1);
    std::vector ids{a, operand(taps, input.dtype(), false)};
    const double bound = bounds_[a] * bounds_[ids[1]] * taps.numel();
    ids = {APPLY(ids, bound, relu(conv(x[0], x[1], {}, {.padding = 1})))};
    if (is_exact(ids[0])) APPLY(ids, bounds_[ids[0]], max_pool(x[0], 2, {.padding = 1}));
  }

  void attend() {
    const Id a = pick_of_rank(2);
    const Tensor query = value(a);
    if (query.size(-1) == 0 || query.numel() * query.size(-2) > 50 * most_elements) return;
    const std::vector ids{a, operand(query.shape(), query.dtype(), false)};
    const AttentionOptions options{.is_causal = chance(2), .scale = 0.25 / query.size(-1)};
    APPLY(ids, inexact, scaled_dot_product_attention(tanh(x[0]), tanh(x[1]), x[0], options));
  }

  void call_host() {
    const Id a = pick_number();
    const auto negate = [](const Tensors& x) { return Tensors{-x[0]}; };
    REARRANGE(a, host_call(negate, {detach(x)}, {x.type()})[0]);
  }

  void derive() {
    const Id y = pick_real();
    const Id by = below(y + 1);
    if (!has_history(value(y)) || !has_history(value(by))) return;
    const auto is_narrow = [](const Tensor& x) { return x.dtype() == DType::bfloat16; };
    if (std::any_of(run_.values.begin(), run_.values.end(), is_narrow)) return;
    try {
      // A parameter's outdated value is refused only once it has served a gradient.
      for (int round = 0; round < 2; ++round) vjp(value(y), value(by), value(y));
    } catch (const Error& error) {
      for (const char* mistake : {"not computed from", "before its update"}) {
        if (std::string_view(error.what()).find(mistake) != std::string::npos) return;
      }
      throw;
    }
    const std::vector ids{y, by, operand(value(y).shape(), value(y).dtype(), false)};
    APPLY(ids, inexact, vjp(x[0], x[1], x[2]));
  }

  void store(std::size_t cell, Id id) {
    used_[id] = true;
    used_[add(fmt::format("assign v{} to cell {}", id, cell), bounds_[id], [=](const Run& run) {
      run.cells[cell].assign(run.values[id]);
      return run.values[id];
    })] = true;
  }

  void assign() {
    const Id a = pick_exact();
    const std::size_t cell =
        cells_.empty() || chance(3) ? new_cell(value(a).type(), most_exact) : below(cells_.size());
    const TensorType type = cells_[cell].type();
    store(cell, value(a).type() == type ? a : operand(type.shape, type.dtype, true));
    if (chance(3)) read(cell);
  }

  /// Exchanges two cells, or turns one around.
  void swap() {
    const std::int64_t size = std::min<std::int64_t>(some_size(), 130);
    const TensorType type{{size, size}, DType::float32};
    const std::size_t first = new_cell(type, most_exact);
    const std::size_t second = chance(2) ? first : new_cell(type, most_exact);
    const Id old_first = read(first);
    const Id old_second = chance(2) ? read(second) : REARRANGE(read(second), transpose(x));
    const std::vector ids{old_first, old_second};
    store(first, chance(2) ? old_second : APPLY(ids, 2 * most_exact, x[0] + x[1]));
    if (second != first) store(second, old_first);
  }

  /// A step of gradient descent on a new layer, whose old weight stays in use.
  void descend() {
    const Id a = pick_of_rank(2);
    if (value(a).numel() > most_elements / 17 * value(a).size(-1)) return;
    const std::size_t cell =
        new_cell({{one_of({1, 5, 17}), value(a).size(-1)}, value(a).dtype()}, inexact);
    std::vector ids{a, read(cell)};
    ids.push_back(APPLY(ids, inexact, tanh(linear(tanh(x[0]), x[1]) / 16)));
    store(cell, APPLY(ids, inexact, x[1] - grad(sum(square(x[2])), x[1]) / (1 + x[2].numel())));
    if (chance(2)) APPLY(ids, inexact, matmul(x[2], x[1]));
  }

#undef APPLY
#undef REARRANGE

  std::mt19937 random_;
  bool is_large_;
  RandomProgram program_;
  Tensors arguments_;
  std::vector<Cell> cells_;
  std::vector<double> cell_bounds_;
  Run run_{arguments_, cells_};
  std::vector<double> bounds_;
  std::vector<bool> used_;
};

}  // namespace

RandomProgram RandomProgram::make(std::uint32_t seed) { return Builder(seed).build(); }

Tensors RandomProgram::draw_arguments(std::mt19937& random) const {
  Tensors arguments;
  for (const TensorType& type : argument_types) arguments.push_back(draw(type, random));
  return arguments;
}

std::vector<Cell> RandomProgram::make_cells() const {
  std::vector<Cell> cells;
  for (const Tensor& initial : initial_cells) {
    cells.push_back(is_floating(initial.dtype()) ? Cell(Parameter(initial))
                                                 : Cell(Buffer(initial)));
  }
  return cells;
}

Tensors RandomProgram::operator()(const Tensors& arguments, std::vector<Cell>& cells) const {
  Run run{arguments, cells};
  for (const Step& step : steps) run.values.push_back(step(run));
  Tensors values;
  for (const std::size_t id : results) values.push_back(run.values[id]);
  return values;
}

}  // namespace glia::test
