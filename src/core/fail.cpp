#include "core/fail.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace glia {
namespace {

/// The insertions, deletions, changes and swaps of neighbours that turn `a` into `b`, case aside.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](unsigned char x, unsigned char y) {
    return std::tolower(x) == std::tolower(y);
  };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = above[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({change, above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string quoted_list(std::span<const std::string> names) {
  constexpr std::size_t most = 20;
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), most))) {
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
  }
  if (names.size() > most) text += fmt::format(" and {} more", names.size() - most);
  return text;
}

std::string suggest(std::string_view name, std::span<const std::string> valid) {
  if (valid.empty()) return "there are none";
  const std::string& nearest =
      *std::min_element(valid.begin(), valid.end(), [&](const auto& a, const auto& b) {
        return edit_distance(name, a) < edit_distance(name, b);
      });
  const std::size_t distance = edit_distance(name, nearest);
  const bool is_near = distance == 0 || (distance < name.size() &&
                                         distance <= std::max<std::size_t>(1, name.size() / 3));
  return is_near ? fmt::format("did you mean '{}'?", nearest)
                 : "the choices are " + quoted_list(valid);
}

}  // namespace glia
