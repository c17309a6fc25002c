#pragma once

#include "cuda/object.hpp"
#include "cuda/vendor/driver.hpp"
#include "ops/indexing.hpp"

#include <list>
#include <optional>

namespace glia::cuda {

/// A kernel that only puts work on a stream, and so can be part of a graph. In its frame, `local`
/// is the sequence's `Fault`, or null if nothing in that can fail.
class Steps final : public ir::Kernel {
 public:
  using Step = std::function<void(const ir::Frame&, Stream)>;

  explicit Steps(const ir::KernelSpec& spec) : operands(spec) {}

  /// A part of the scratch.
  Array reserve(DType dtype, Layout layout);
  Place reserve(std::int64_t bytes) { return reserve(DType::uint8, dense({bytes})).first(); }

  void add(Step step) { steps_.push_back(std::move(step)); }
  void launch(const Object& job, std::int64_t blocks);
  void for_each(std::int64_t count, const Object& body);
  /// From a source of its row-major positions.
  void fill(const Array& to, const Object& source);
  /// Converts the elements. With `rounds`, they pass through bfloat16.
  void copy(const Array& from, const Array& to, bool rounds = false);

  void enqueue(const ir::Frame& frame, Stream stream) const;
  void run(int phase, int part, const ir::Frame& frame) const override;

  const Operands operands;

  /// Of a kernel that checks indices.
  struct Check {
    std::int64_t serial;
    ir::IndexRange range;
  };
  std::optional<Check> check;

  /// For the sequences that start with this kernel, by the addresses that they have run on, with
  /// the latest first. Only a turn may touch it.
  struct Replay {
    std::vector<const void*> addresses;
    std::optional<Graph> graph = {};
  };
  mutable std::list<Replay> replays;

 private:
  std::vector<Step> steps_;
};

}  // namespace glia::cuda
