#pragma once

#include "compile/plan.hpp"
#include "ir/loop.hpp"

namespace glia::ir {

/// What a loop needs of the device that runs it. All threads of a team make the same calls.
class Crew {
 public:
  /// Later calls see all that the launches write. False if a kernel has failed.
  virtual bool run(std::span<const Launch> launches, std::byte* const* buffers) = 0;
  /// To the host, and from it.
  virtual void fetch(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;
  virtual void store(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;
  virtual void clear(std::byte* to, std::int64_t bytes) = 0;

 protected:
  ~Crew() = default;
};

/// Replays the plan of a loop's body for each round. The state lies in the outputs and in scratch
/// by turns, and sequences and stacks are used where they lie.
class GLIA_PRIVATE_API LoopKernel : public Kernel {
 public:
  LoopKernel(const KernelSpec& spec, Device device);
  ~LoopKernel() override;

  /// `table` is the caller's own, and has room for `table_size` pointers.
  void run_rounds(const Frame& frame, Crew& crew, std::byte** table) const;
  std::size_t table_size() const { return first_places_.size() + places_.size(); }
  /// What the body's kernels need for each thread.
  std::int64_t body_local_bytes = 0;

 private:
  /// Where a buffer is: in an operand, in the scratch, or among the body's constants.
  struct Place {
    static constexpr int scratch = -1, constant = -2;

    int operand = scratch;
    std::int64_t offset = 0;
    /// What each entry of a sequence or a stack adds.
    std::int64_t step = 0;
    /// Of the state: its second place, in the scratch, and whether this one is for the next round.
    std::int64_t twin = -1;
    bool is_next = false;
  };

  std::byte* address(const Place& place, const Frame& frame, std::int64_t round,
                     std::int64_t entry) const;
  std::int64_t reserve(std::int64_t bytes);
  Place place_of(const Address& address);
  /// Adds a kernel of one input and one output to those that run before the first round.
  void add_first(const Operation& operation, const Place& from, const Place& to, int threads);

  Operation operation_;
  Loop loop_;
  Plan plan_;
  std::vector<Pin> constants_;
  std::vector<std::unique_ptr<Kernel>> first_kernels_;
  std::vector<Launch> first_launches_;
  /// The tables of buffers of those launches and of the body's.
  std::vector<Place> first_places_, places_;
  /// Those of a round's inputs and results.
  std::vector<Place> inputs_, results_;
};

}  // namespace glia::ir
