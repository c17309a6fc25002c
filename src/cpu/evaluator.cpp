#include "cpu/evaluator.hpp"

#include "cpu/machine_code.hpp"

#include <cstdlib>

namespace glia::cpu {
namespace {

/// Smaller tiles spend their time in calls; larger ones overlap too little of memory's latency.
/// That matters less after a product, which has fetched the operands meanwhile.
std::int64_t tile_bytes(const ir::Program& program) {
  constexpr std::size_t few = 8;
  return program.has_product && program.code.size() <= few ? strip_bytes : 2048;
}

/// The axes from `first` up to but not including `last`, or one axis of size 1.
Layout axes_of(const Layout& layout, std::size_t first, std::size_t last, std::int64_t offset) {
  if (first == last) return {{1}, {0}, offset};
  return {layout.shape.range(first, last), layout.strides.range(first, last), offset};
}

/// As `offset_at`, whose divisions would show in small tiles.
std::int64_t offset_in(const Layout& layout, std::int64_t position) {
  return layout.shape.size() == 1 ? layout.offset + position * layout.strides[0]
                                  : offset_at(layout, position);
}

std::byte* advanced(const Grid& grid, std::int64_t row, std::int64_t column, std::int64_t bytes) {
  return grid.data + (row * grid.row_stride + column * grid.column_stride) * bytes;
}

}  // namespace

Evaluator::Evaluator(const ir::Program& program, std::int64_t row_length, std::int64_t widest)
    : count_(program.count),
      lanes_(lanes_for(program.dtype)),
      element_bytes_(bytes_of(1, program.dtype)),
      buffer_bytes_(
          std::min(tile_bytes(program), round_up(count_ * element_bytes_, memory_alignment))),
      loads_(static_cast<int>(program.loads.size())),
      sources_(program.first_instruction_slot()),
      slots_(sources_ + static_cast<int>(program.code.size())),
      reduced_(program.reduced),
      widest_(std::min(widest, buffer_bytes_ / element_bytes_)) {
  if (count_ == 0) return;
  add_operands(program, row_length);
  add_steps(program);
}

void Evaluator::add_operands(const ir::Program& program, std::int64_t row_length) {
  Shape walk = row_length == 0 ? Shape{count_} : Shape{count_ / row_length, row_length};
  const auto refine = [&](const Access& access) {
    walk = common_refinement(walk, access.layout.shape).value();
  };
  for (const Access& load : program.loads) refine(load);
  for (const ir::Program::Store& store : program.stores) refine(store.access);
  row_length_ = row_length == 0 ? walk.back() : row_length;
  std::size_t row_axes = walk.size();
  for (std::int64_t inside = 1; inside < row_length_;) inside *= walk[--row_axes];
  if (row_axes > 0) row_stretch_ = walk[row_axes - 1];
  if (row_axes < walk.size()) column_stretch_ = walk.back();

  const auto add = [&](const Access& access, int slot, Transfer transfer) {
    const Layout layout = reshaped(access.layout, walk).value();
    Operand operand{axes_of(layout, 0, row_axes, layout.offset),
                    axes_of(layout, row_axes, walk.size(), 0), bytes_of(1, access.dtype), transfer,
                    slot};
    const std::int64_t step = operand.columns.strides.back();
    operand.is_direct = access.dtype == program.dtype && (step == 1 || column_stretch_ == 1);
    operand.is_uniform = slot < loads_ && is_uniform(access.layout);
    operand.is_plain = is_dense(access.layout) && access.layout.offset == 0;
    // A square tile uses whole cache lines of a transposed operand too.
    if (std::abs(step) > 1 && operand.rows.strides.back() == 1)
      widest_ = std::min<std::int64_t>(widest_, 32);
    operands_.push_back(std::move(operand));
  };
  operands_.reserve(sources_ + program.stores.size());
  for (int slot = 0; slot < loads_; ++slot) {
    add(program.loads[slot], slot, transfer_for(program.dtype, program.loads[slot].dtype));
  }
  if (program.has_product) {
    add({program.dtype, dense({count_})}, loads_, transfer_for(program.dtype, program.dtype));
  }
  for (const ir::Program::Store& store : program.stores) {
    add(store.access, store.slot, transfer_for(store.access.dtype, program.dtype));
  }
}

void Evaluator::add_steps(const ir::Program& program) {
  const int slots = slots_;
  std::vector<int> last_reader(slots, -1);
  for (int slot = sources_; slot < slots; ++slot) {
    for (const int argument : program.code[slot - sources_].arguments) last_reader[argument] = slot;
  }
  for (const ir::Program::Store& store : program.stores) last_reader[store.slot] = slots;
  for (const auto& reduced : reduced_) last_reader[reduced.slot] = slots;

  buffers_ = sources_;
  std::vector<int> idle;
  for (int slot = sources_; slot < slots; ++slot) {
    const auto& [op, arguments] = program.code[slot - sources_];
    for (const int argument : arguments) {
      if (argument < sources_ || last_reader[argument] != slot) continue;
      const int buffer = steps_[argument - sources_].buffer;
      if (std::ranges::count(idle, buffer) == 0) idle.push_back(buffer);
    }
    if (idle.empty()) idle.push_back(buffers_++);
    steps_.push_back({instruction_for(op, program.dtype), arguments, slot, idle.back()});
    idle.pop_back();
  }

  // The other stores are copied out when the tile is finished.
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    const ir::Program::Store& store = program.stores[i];
    const bool comes_too_early =
        store.overwrites >= 0 && last_reader[store.overwrites] > store.slot;
    if (store.slot >= sources_ && !comes_too_early)
      steps_[store.slot - sources_].store = sources_ + i;
  }
  join_steps(program, last_reader);
}

/// Replaces each run of simple steps by one loop, and drops those whose results stay in registers.
void Evaluator::join_steps(const ir::Program& program, const std::vector<int>& last_reader) {
  const auto is_uniform_slot = [&](int slot) {
    return slot < loads_ && operands_[slot].is_uniform;
  };
  const auto chain_of = [&](int first, int end) {
    Chain chain{program.dtype};
    for (int slot = first; slot < end; ++slot) {
      const auto& [op, arguments] = program.code[slot - sources_];
      chain.links.push_back({op, arguments, slot, last_reader[slot] >= end});
      for (const int argument : arguments) {
        if (is_uniform_slot(argument)) chain.uniform.insert(argument);
      }
    }
    return chain;
  };
  std::vector<Step> joined;
  for (int first = sources_, end = 0; first < slots_; first = end) {
    end = first;
    while (end < slots_ && has_machine_code(program.code[end - sources_].op, program.dtype)) ++end;
    Instruction loop = nullptr;
    for (; end > first + 1 && (loop = machine_code_for(chain_of(first, end))) == nullptr;) --end;
    end = std::max(end, first + 1);
    for (int slot = first; slot < end; ++slot) {
      Step step = steps_[slot - sources_];
      for (const int argument : step.arguments) {
        if (!is_uniform_slot(argument)) continue;
        std::int64_t& repeats = operands_[argument].repeats;
        repeats = std::max(repeats, loop != nullptr ? lanes_ : buffer_bytes_ / element_bytes_);
      }
      if (loop != nullptr) step.run = slot == end - 1 ? loop : nullptr;
      if (step.run != nullptr || last_reader[slot] >= end) joined.push_back(step);
    }
  }
  steps_ = std::move(joined);
  for (int slot = 0; slot < loads_; ++slot) {
    if (last_reader[slot] == slots_) operands_[slot].repeats = buffer_bytes_ / element_bytes_;
  }
}

std::int64_t Evaluator::local_bytes() const {
  const auto grids = static_cast<std::int64_t>(slots_ + operands_.size());
  return round_up(buffers_ * buffer_bytes_ + grids * sizeof(Grid), memory_alignment);
}

std::int64_t Evaluator::work() const { return count_ * (operands_.size() + slots_ - sources_); }

std::vector<std::int64_t> Evaluator::cuts(std::size_t operand,
                                          std::vector<std::int64_t> ends) const {
  if (count_ == 0) return {};
  const Operand& own = operands_[operand < loads_ ? operand : operand - loads_ + sources_];
  // Or else it may be some columns of a wider matrix, as the gates of a recurrent layer are.
  const std::int64_t row = own.rows.strides[0];
  const bool has_own_rows = own.rows.shape.size() == 1 && own.columns.strides == Shape{1} &&
                            own.rows.offset + row_length_ <= row;
  for (std::int64_t& end : ends) {
    if (!own.is_plain && (!has_own_rows || end % row_length_ != 0)) return {};
    end = (own.is_plain ? end : end / row_length_ * row) * own.element_bytes;
  }
  return ends;
}

Evaluator::Run::Run(const Evaluator& evaluator, std::byte* const* loads, std::byte* const* stores,
                    std::byte* local, Consumer* consumer)
    : evaluator_(evaluator),
      loads_(loads),
      stores_(stores),
      consumer_(consumer),
      buffers_(local),
      slots_(reinterpret_cast<Grid*>(buffer(evaluator.buffers_))),
      corners_(slots_ + evaluator.slots_) {
  for (const Operand& load : evaluator.operands_) {
    if (!load.is_uniform) continue;
    slots_[load.slot] = {buffer(load.slot)};
    load.transfer(slots_[load.slot],
                  {loads[load.slot] + load.rows.offset * load.element_bytes, 0, 0}, 1,
                  load.repeats);
  }
}

void Evaluator::Run::evaluate(Range positions, std::byte* product) const {
  const std::int64_t length = evaluator_.row_length_;
  for (std::int64_t at = positions.begin; at < positions.end;) {
    const std::int64_t row = at / length;
    const std::int64_t column = at % length;
    const std::int64_t width = std::min(length - column, positions.end - at);
    const std::int64_t height = width == length ? (positions.end - at) / length : 1;
    evaluate({{row, row + height}, {column, column + width}}, {product, length});
    if (product != nullptr) product += height * width * evaluator_.element_bytes_;
    at += height * width;
  }
}

/// Cuts the block into stretches, in each of which every operand is a plain matrix.
void Evaluator::Run::evaluate(const Block& block, const Grid& product) const {
  const Evaluator& plan = evaluator_;
  const auto stretch = [](std::int64_t at, std::int64_t end, std::int64_t size) {
    return Range{at, end <= size ? end : std::min(end, at - at % size + size)};
  };
  for (Range rows{0, block.rows.begin}; rows.end < block.rows.end;) {
    rows = stretch(rows.end, block.rows.end, plan.row_stretch_);
    for (Range columns{0, block.columns.begin}; columns.end < block.columns.end;) {
      columns = stretch(columns.end, block.columns.end, plan.column_stretch_);
      for (std::size_t i = 0; i < plan.operands_.size(); ++i) {
        const Operand& operand = plan.operands_[i];
        if (operand.is_uniform) continue;
        if (i == plan.loads_ && i < plan.sources_) {
          corners_[i] = product;
          corners_[i].data = advanced(product, rows.begin - block.rows.begin,
                                      columns.begin - block.columns.begin, operand.element_bytes);
          continue;
        }
        const std::int64_t offset =
            offset_in(operand.rows, rows.begin) + offset_in(operand.columns, columns.begin);
        std::byte* const base = i < plan.loads_ ? loads_[i] : stores_[i - plan.sources_];
        corners_[i] = {base + offset * operand.element_bytes, operand.rows.strides.back(),
                       operand.columns.strides.back()};
      }
      // Whole vectors of long rows are used in place; what is left of them is gathered.
      const bool is_long = columns.size() >= 4 * plan.lanes_;
      const std::int64_t cut =
          is_long ? columns.end - (columns.size() & (plan.lanes_ - 1)) : columns.end;
      sweep({rows, {columns.begin, cut}}, 0);
      if (cut < columns.end) sweep({rows, {cut, columns.end}}, cut - columns.begin);
    }
  }
}

void Evaluator::Run::sweep(const Block& area, std::int64_t skipped_columns) const {
  const Evaluator& plan = evaluator_;
  const std::int64_t capacity = plan.buffer_bytes_ / plan.element_bytes_;
  const std::int64_t width =
      std::min(area.columns.size(), area.rows.size() > 1 ? plan.widest_ : capacity);
  std::int64_t height = capacity / width;
  if (width % plan.lanes_ != 0 && height > plan.lanes_) height -= height % plan.lanes_;
  for (std::int64_t row = area.rows.begin; row < area.rows.end; row += height) {
    for (std::int64_t column = area.columns.begin; column < area.columns.end; column += width) {
      evaluate_tile(
          {{row, std::min(row + height, area.rows.end)},
           {column, std::min(column + width, area.columns.end)}},
          row - area.rows.begin, column - area.columns.begin + skipped_columns,
          /*continues_rows=*/column > area.columns.begin && column + width <= area.columns.end);
    }
  }
}

/// `row` and `column` count from the corners. With `continues_rows`, the last tile had the same
/// rows and width.
void Evaluator::Run::evaluate_tile(const Block& tile, std::int64_t row, std::int64_t column,
                                   bool continues_rows) const {
  const Evaluator& plan = evaluator_;
  const std::int64_t height = tile.rows.size();
  const std::int64_t width = tile.columns.size();
  // A tile whose rows are not whole vectors is computed as one long row, rounded up.
  const std::int64_t spare = plan.lanes_ - 1;
  const bool is_ragged = (width & spare) != 0;
  const std::int64_t rows = is_ragged ? 1 : height;
  const std::int64_t columns = is_ragged ? (height * width + spare) & ~spare : width;
  const auto memory_of = [&](int index) {
    const Grid& corner = corners_[index];
    return Grid{advanced(corner, row, column, plan.operands_[index].element_bytes),
                corner.row_stride, corner.column_stride};
  };
  const auto works_in_place = [&](int index) {
    return plan.operands_[index].is_direct &&
           (!is_ragged || (corners_[index].row_stride == width && columns == height * width));
  };

  for (int slot = 0; slot < plan.sources_; ++slot) {
    const Operand& source = plan.operands_[slot];
    if (source.is_uniform || (continues_rows && corners_[slot].column_stride == 0)) continue;
    if (works_in_place(slot)) {
      slots_[slot] = memory_of(slot);
    } else {
      slots_[slot] = {buffer(slot), width};
      source.transfer(slots_[slot], memory_of(slot), height, width);
    }
  }
  for (const Step& step : plan.steps_) {
    const bool stores = step.store >= 0 && works_in_place(step.store);
    slots_[step.slot] = stores ? memory_of(step.store) : Grid{buffer(step.buffer), width};
    if (step.run != nullptr) step.run(slots_, step.slot, step.arguments, rows, columns);
  }
  // First, since a store may overwrite a load that is reduced.
  for (std::size_t i = 0; i < plan.reduced_.size(); ++i)
    consumer_->consume(i, tile, slots_[plan.reduced_[i].slot]);
  for (int index = plan.sources_; index < plan.operands_.size(); ++index) {
    const Operand& store = plan.operands_[index];
    const Grid memory = memory_of(index);
    if (slots_[store.slot].data != memory.data) {
      store.transfer(memory, slots_[store.slot], height, width);
    }
  }
}

}  // namespace glia::cpu
