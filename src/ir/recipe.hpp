#pragma once

#include "ir/value.hpp"

namespace glia::ir {

/// Recorded operations without their values. Following it runs none of the user's code, so it draws
/// no new random numbers and updates no statistics.
class Recipe {
 public:
  /// Goes back from `results` to the values that have no node or pass `is_start`, and puts those in
  /// `starts`.
  Recipe(const Tensors& results, const std::function<bool(const Value&)>& is_start,
         Tensors& starts);

  /// The results, with their history, from other starts of the same layouts. `repeats` marks the
  /// nodes as work that is done again on purpose.
  Tensors follow(const Tensors& starts, bool repeats) const;

  /// Whether each result is used again, by the operations or as another result.
  std::vector<bool> results_lead_on() const;

  /// The user's code in host calls and gradient rules cannot be compared, and counts as equal.
  friend bool operator==(const Recipe&, const Recipe&) = default;

 private:
  struct Slot {
    bool is_start;
    std::size_t index;

    friend bool operator==(const Slot&, const Slot&) = default;
  };
  struct Line {
    Op op;
    Attributes attributes;
    std::vector<Slot> inputs;
    bool records_history;
    bool starts_history;
    bool is_repeat;

    bool operator==(const Line& other) const;
  };

  std::vector<Line> lines_;
  std::vector<Slot> results_;
};

bool records_history(const Node& node);
/// Whether its results have history although its inputs have none.
bool starts_history(const Node& node);

}  // namespace glia::ir
