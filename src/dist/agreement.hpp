#pragma once

#include <glia/dist/communicator.hpp>

#include "core/fail.hpp"

#include <string>

// Keeping ranks in step when something is wrong.
namespace glia::dist {

/// Marks an error that all ranks throw at the same point, so that they stay in step.
struct OnAllRanks {};

template <class Kind = InputError, class... Arguments>
[[noreturn]] void fail_together(fmt::format_string<Arguments...> message,
                                Arguments&&... arguments) {
  struct Shared : Kind, OnAllRanks {
    using Kind::Kind;
  };
  fail<Shared>(message, std::forward<Arguments>(arguments)...);
}

/// Runs `action`. If it throws on this rank alone, the others throw too instead of waiting.
template <class Action>
auto guarded(const Communicator& ranks, const Action& action) {
  try {
    return action();
  } catch (const OnAllRanks&) {
    throw;
  } catch (const std::exception& error) {
    ranks.announce_failure(error);
    throw;
  } catch (...) {
    ranks.announce_failure(Error("an exception of unknown type"));
    throw;
  }
}

Tensor to_tensor(std::string_view text);
std::string to_text(const Tensor& bytes);
std::string broadcast_text(const Communicator& ranks, std::string_view text, int root = 0);

/// Each rank's number.
Shape gather_numbers(const Communicator& ranks, std::int64_t own);
bool is_true_anywhere(const Communicator& ranks, bool own);

/// Unless all ranks give the same lines, all throw with the first that differs. `what` is plural.
void require_same(const Communicator& ranks, std::string_view what, const std::string& lines);
/// The same if the world is split into parts, and only the ranks of each need agree.
void require_same(const Communicator& world, const Communicator& part, std::string_view what,
                  const std::string& lines);
/// The first rank for which `own` is true, or the number of ranks.
int first_rank_where(const Communicator& ranks, bool own);

}  // namespace glia::dist
