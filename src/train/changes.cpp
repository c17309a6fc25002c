#include "train/changes.hpp"

#include <fmt/format.h>

namespace glia {
namespace {

std::string brief(const Config& value) {
  constexpr std::size_t longest = 200;
  if (value.kind() == Config::Kind::null) return "absent";
  if (value == Config::list()) return "none";
  const std::string text = to_string(value);
  return text.size() <= longest ? text : text.substr(0, text.rfind(' ', longest)) + " ...";
}

void list_changes(const Config& before, const Config& now, const std::string& path,
                  std::vector<std::string>& lines) {
  if (before == now) return;
  const auto below = [&](const std::string& key) {
    // These two only group what the user knows by its own name.
    if (path.empty()) return key == "identity" || key == "options" ? "" : key;
    return path + '.' + key;
  };
  const bool is_alike = before.kind() == now.kind();
  if (is_alike && now.kind() == Config::Kind::table) {
    for (const std::string& key : now.keys()) {
      list_changes(before.contains(key) ? before[key] : Config(), now[key], below(key), lines);
    }
    for (const std::string& key : before.keys()) {
      if (!now.contains(key)) list_changes(before[key], Config(), below(key), lines);
    }
  } else if (is_alike && now.kind() == Config::Kind::list &&
             before.items().size() == now.items().size() &&
             now.items()[0].kind() == Config::Kind::table) {
    for (std::size_t i = 0; i < now.items().size(); ++i) {
      list_changes(before.items()[i], now.items()[i], below(std::to_string(i)), lines);
    }
  } else {
    lines.push_back(fmt::format("  {} was {}, and is now {}", path.empty() ? "the identity" : path,
                                brief(before), brief(now)));
  }
}

}  // namespace

std::string describe_changes(const Config& before, const Config& now) {
  constexpr std::size_t most_shown = 6;
  std::vector<std::string> lines;
  list_changes(before, now, "", lines);
  std::string text;
  for (std::size_t i = 0; i < std::min(lines.size(), most_shown); ++i) {
    text += (i > 0 ? "\n" : "") + lines[i];
  }
  if (lines.size() > most_shown) text += fmt::format("\n  and {} more", lines.size() - most_shown);
  return text;
}

}  // namespace glia
