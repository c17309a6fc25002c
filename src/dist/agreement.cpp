#include "dist/agreement.hpp"

#include <glia/ops/creation.hpp>

#include <algorithm>

namespace glia::dist {
namespace {

/// The line in which `text` first departs from `other`, cut short around that place.
std::string first_difference(std::string_view text, std::string_view other) {
  constexpr std::size_t context = 60;
  const std::size_t at = std::ranges::mismatch(text, other).in1 - text.begin();
  const std::size_t start = text.substr(0, at).rfind('\n') + 1;
  const std::size_t first = std::max(start + context, at) - context;
  const std::string_view line =
      text.substr(first, std::min(text.find('\n', at), at + context) - first);
  return line.empty() ? "nothing" : fmt::format("`{}`", line);
}

}  // namespace

Tensor to_tensor(std::string_view text) {
  return from_bytes(std::as_bytes(std::span(text)), {std::ssize(text)}, DType::uint8);
}

std::string to_text(const Tensor& bytes) {
  const View<const std::uint8_t> view = bytes.read<std::uint8_t>();
  return {view.begin(), view.end()};
}

std::string broadcast_text(const Communicator& ranks, std::string_view text, int root) {
  return to_text(ranks.broadcast(to_tensor(text), root));
}

Shape gather_numbers(const Communicator& ranks, std::int64_t own) {
  return ranks.all_gather_async(tensor<std::int64_t>({own})).wait().to_vector<std::int64_t>();
}

bool is_true_anywhere(const Communicator& ranks, bool own) {
  return ranks.size() == 1 ? own : ranks.sum(scalar(own ? 1 : 0, DType::int32)).item<int>() > 0;
}

int first_rank_where(const Communicator& ranks, bool own) {
  return ranks.min(scalar(own ? ranks.rank() : ranks.size(), DType::int32)).item<int>();
}

void require_same(const Communicator& ranks, std::string_view what, const std::string& lines) {
  require_same(ranks, ranks, what, lines);
}

void require_same(const Communicator& world, const Communicator& part, std::string_view what,
                  const std::string& lines) {
  if (world.size() == 1) return;
  const std::string usual = broadcast_text(part, lines);
  const int leader = part.broadcast_async(scalar(world.rank(), DType::int32)).wait().item<int>();
  const int odd_one = first_rank_where(world, lines != usual);
  if (odd_one == world.size()) return;
  const std::string message =
      fmt::format("the ranks' {} differ: rank {} has {} where rank {} has {}", what, leader,
                  first_difference(usual, lines), odd_one, first_difference(lines, usual));
  fail_together("{}", broadcast_text(world, message, odd_one));
}

}  // namespace glia::dist
