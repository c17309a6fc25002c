#pragma once

#include <glia/dist/communicator.hpp>

#include "signature/codec.hpp"

#include <map>

// Finding out that the batch on which a trainer measured its scales was not typical. All ranks make
// each call, and all throw.
namespace glia {

inline bool is_normalized(const Field& field) { return field.normalize != Normalization::none; }

/// Throws if a field's normalised values are too large to learn from. Its range covers them.
void require_moderate(const Side& side, const std::vector<Tensor>& joined,
                      const dist::Communicator& ranks);

/// Finds the opposite: targets that were far larger in the first step than in any since. One batch
/// of anything like that size clears a field for good, so a field that decays is never refused.
class FirstStepDoubts {
 public:
  FirstStepDoubts() = default;
  /// They have just been fitted.
  explicit FirstStepDoubts(const Side& targets);
  explicit FirstStepDoubts(const std::string& text);
  /// Empty if no field is in doubt.
  std::string to_text() const;

  /// Takes the targets of each later step.
  void check(const Side& side, const std::vector<Tensor>& joined, const dist::Communicator& ranks);

 private:
  /// By the position of each field that is still in doubt.
  std::map<std::size_t, std::uint32_t> small_steps_;
};

}  // namespace glia
