#pragma once

#include "data/timeline.hpp"

// Runs of times of one trajectory, which are gathered from the samples whenever a batch needs them.
namespace glia::io {

/// Every run of `length` times within a stretch. Neighbours in this list share most of their times.
class GLIA_PRIVATE_API Windows {
 public:
  struct Window {
    std::int64_t sample(std::int64_t offset) const {
      return stretch->sample(trajectory, start + offset);
    }

    const Stretch* stretch;
    std::int64_t trajectory, start;
  };

  /// They hold only samples that are `kept`, if that is set.
  Windows(const Timeline& timeline, std::int64_t length, const std::optional<Runs>& kept = {});

  std::int64_t size() const { return starts_.back(); }
  std::int64_t length() const { return length_; }
  /// The most times that follow each other anywhere.
  std::int64_t longest_run() const { return longest_run_; }
  Window operator[](std::int64_t index) const;
  /// The samples of some windows at the first of these offsets, then those at the next.
  std::vector<std::int64_t> samples(Dataset::Indices indices, const Run& offsets) const;

 private:
  std::shared_ptr<const std::vector<Stretch>> stretches_;
  std::int64_t length_, longest_run_ = 0;
  /// The first window of each unbroken run, and where those stand among all.
  std::vector<Window> firsts_;
  std::vector<std::int64_t> starts_{0};
};

/// How much of each window a batch holds at present.
struct WindowCut {
  std::int64_t steps;
  /// Moves fewer steps than the window has along it, so that epochs reach all times in turn.
  std::int64_t turn = 0;
};

/// Batches whose first step is one that a `Trainer` takes. Each later step adds its forcings and
/// targets, as in "step2.target.u". `times` has each field by name, at one time. Whatever else it
/// has, such as "sample_weight", goes with the targets.
Dataset window_batches(const Dataset& times, const Windows& windows, const Signature& signature,
                       std::shared_ptr<const WindowCut> cut = nullptr);
/// Such a batch, with each step's variables under their plain names.
std::vector<Batch> steps_of(const Batch& window);

/// From so many times of `rows` samples each, oldest first, to an input with that history.
Tensor as_history(const Tensor& times, std::int64_t history);

/// Windows that take as much memory as these single times.
Streaming streaming_of_windows(const Streaming& times, std::int64_t length);

}  // namespace glia::io
