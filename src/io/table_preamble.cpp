#include "io/table_preamble.hpp"

#include "core/fail.hpp"
#include "io/table_reader.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace glia::io {
namespace {

using Words = std::vector<std::string>;
using Places = std::vector<std::size_t>;

/// A character beyond ASCII may be a letter or a no-break space, so each is a word of its own.
Words words_of(std::string_view text) {
  Words words;
  bool is_in_word = false;
  for (const char byte : text) {
    const bool is_ascii = (byte & 0x80) == 0, continues_character = (byte & 0xc0) == 0x80;
    const bool is_kept = is_letter(byte) || is_digit(byte);
    const bool goes_on = is_ascii ? is_in_word : continues_character && !words.empty();
    if (is_kept) (goes_on ? words.back() : words.emplace_back()) += byte;
    is_in_word = is_kept && is_ascii;
  }
  return words;
}

/// Finds names in a text, whatever stands between their words. Case counts only if it tells two
/// of them apart.
class NameFinder {
 public:
  explicit NameFinder(const Words& names) {
    for (const bool keeps_case : {false, true}) {
      keeps_case_ = keeps_case;
      places_.clear();
      for (const std::string& name : names) {
        const std::string key = spelled(fmt::format("{}", fmt::join(words_of(name), "")));
        places_.emplace(key, &name - names.data());
        longest_ = std::max(longest_, key.size());
      }
      if (places_.size() == names.size()) return;
    }
  }

  /// The place of each name that the text mentions, in the text's order.
  Places in(std::string_view text) const {
    const Words words = words_of(text);
    Places found;
    for (std::size_t first = 0, next = 1; first < words.size(); first = next++) {
      std::optional<std::size_t> longest_match;
      std::string key;
      for (std::size_t last = first; last < words.size() && key.size() < longest_; ++last) {
        const auto match = places_.find(key += spelled(words[last]));
        if (match == places_.end()) continue;
        longest_match = match->second;
        next = last + 1;
      }
      if (longest_match) found.push_back(*longest_match);
    }
    return found;
  }

 private:
  std::string spelled(const std::string& word) const { return keeps_case_ ? word : loosened(word); }

  std::map<std::string, std::size_t> places_;
  std::size_t longest_ = 0;
  bool keeps_case_ = false;
};

/// Whether all of the places come up in rising order, whatever comes between them.
bool lists_in_order(const Places& mentions, const std::set<std::size_t>& places) {
  auto next = places.begin();
  for (const std::size_t place : mentions) {
    if (next != places.end() && place == *next) ++next;
  }
  return next == places.end();
}

}  // namespace

void require_mentioned_order(const Table& table, const Words& names, const std::string& path) {
  if (layout_of(table).preamble.empty()) return;
  const NameFinder finder(names);
  std::map<std::int64_t, Places> lines;
  Places all;
  for (const auto& [line, text] : layout_of(table).preamble) {
    const Places mentions = finder.in(text);
    if (!mentions.empty()) lines[line] = mentions;
    all.insert(all.end(), mentions.begin(), mentions.end());
  }
  const std::set<std::size_t> places(all.begin(), all.end());
  const auto require_order = [&](std::int64_t line, const Places& mentions) {
    if (lists_in_order(mentions, places)) return;
    Words found;
    for (const std::size_t place : mentions) found.push_back(names[place]);
    fail<InputError>(
        "{}:{}: the text above the data mentions {}, but the columns would be taken in the order "
        "{}. Give the table a header; or if that order is right, name the text in skip_lines "
        "(--skip-lines)",
        path, line, quoted_list(found), quoted_list(names));
  };
  for (const auto& [line, mentions] : lines) {
    if (std::set(mentions.begin(), mentions.end()) == places) require_order(line, mentions);
  }
  if (!lines.empty()) require_order(lines.begin()->first, all);
}

Words mentioned_names(const Table& table) {
  Words names;
  for (const auto& [line, text] : layout_of(table).preamble) {
    const Words words = words_of(text);
    if (words.size() == table.names().size() && std::ranges::none_of(words, looks_numeric))
      names = words;
  }
  return names;
}

}  // namespace glia::io
