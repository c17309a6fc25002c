#include <glia/config.hpp>

#include "core/fail.hpp"
#include "core/fault.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>

namespace glia {
namespace {

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      result += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      if (c == '"' || c == '\\') result += '\\';
      result += c;
    }
  }
  return result + '"';
}

/// As in TOML, a key stands bare if it has only these letters.
std::string key_text(const std::string& key) {
  constexpr std::string_view bare =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  return !key.empty() && key.find_first_not_of(bare) == std::string::npos ? key : quoted(key);
}

bool is_number(const Config& config) {
  return config.kind() == Config::Kind::integer || config.kind() == Config::Kind::real;
}

/// Users write large counts as 1e4.
bool is_whole(const Config& config) {
  if (config.kind() != Config::Kind::real) return is_number(config);
  const auto value = config.as<double>();
  return value == std::trunc(value) && std::abs(value) <= 0x1p53;
}

}  // namespace

Config::Config(const Shape& integers)
    : kind_(Kind::list), items_(integers.begin(), integers.end()) {}

Config::Config(std::initializer_list<Entry> entries) : kind_(Kind::table) {
  for (const auto& [key, value] : entries) set(key, value);
}

Config Config::list(std::vector<Config> items) {
  Config result;
  result.kind_ = Kind::list;
  result.items_ = std::move(items);
  return result;
}

Config Config::table() {
  Config result;
  result.kind_ = Kind::table;
  return result;
}

void Config::require(bool holds, std::string_view expected) const {
  if (holds) return;
  const std::string subject = label_.empty() ? "the value" : "'" + label_ + "'";
  refuse(fmt::format("{} must be {}, not {}", subject, expected, to_string(*this)));
}

template <>
bool Config::as() const {
  require(kind_ == Kind::boolean, "true or false");
  return integer_ != 0;
}

template <>
std::int64_t Config::as() const {
  require(is_whole(*this), "an integer");
  return kind_ == Kind::integer ? integer_ : static_cast<std::int64_t>(real_);
}

template <>
double Config::as() const {
  require(is_number(*this), "a number");
  return kind_ == Kind::real ? real_ : static_cast<double>(integer_);
}

template <>
std::string Config::as() const {
  require(kind_ == Kind::text, "text");
  return text_;
}

template <>
Axes Config::as() const {
  if (is_whole(*this)) return as<std::int64_t>();
  require(kind_ == Kind::list && std::all_of(items_.begin(), items_.end(), is_whole),
          "an integer or a list of integers");
  Axes result;
  for (const Config& item : items_) result.push_back(item.as<std::int64_t>());
  return result;
}

template <>
std::vector<double> Config::as() const {
  require(kind_ == Kind::list && std::all_of(items_.begin(), items_.end(), is_number),
          "a list of numbers");
  std::vector<double> result;
  result.reserve(items_.size());
  for (const Config& item : items_) result.push_back(item.as<double>());
  return result;
}

const std::vector<Config>& Config::items() const {
  require(kind_ == Kind::list || kind_ == Kind::table, "a list");
  return items_;
}

const Config* Config::find(std::string_view key) const {
  const std::size_t position =
      index_.find(key, keys_.size(), [&](std::size_t i) -> std::string_view { return keys_[i]; });
  return position == keys_.size() ? nullptr : &items_[position];
}

const Config& Config::operator[](std::string_view key) const {
  const Config* found = find(key);
  if (found == nullptr) refuse(fmt::format("'{}' is missing", key));
  return *found;
}

Config& Config::set(std::string_view key, Config value) {
  if (kind_ == Kind::null) kind_ = Kind::table;
  require(kind_ == Kind::table, "a table");
  value.label_ = key;
  if (const Config* present = find(key)) {
    items_[present - items_.data()] = std::move(value);
  } else {
    index_.add(keys_.emplace_back(key), items_.size());
    items_.push_back(std::move(value));
  }
  return *this;
}

Config& Config::push_back(Config item) {
  if (kind_ == Kind::null) kind_ = Kind::list;
  require(kind_ == Kind::list, "a list");
  items_.push_back(std::move(item));
  return *this;
}

std::string Config::type() const {
  if (kind_ == Kind::text) return text_;
  require(contains("type"), "a name, or a table with a 'type'");
  return get<std::string>("type");
}

std::size_t Config::choice(const std::vector<std::string>& names) const {
  const auto found = std::find(names.begin(), names.end(), as<std::string>());
  if (found == names.end()) {
    refuse(fmt::format("unknown {} '{}'; {}", label_.empty() ? "name" : label_, text_,
                       suggest(text_, names)));
  }
  return found - names.begin();
}

void Config::check_keys(const std::vector<std::string>& valid) const {
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (std::find(valid.begin(), valid.end(), keys_[i]) != valid.end()) continue;
    (items_[i].origin_.empty() ? *this : items_[i])
        .refuse(fmt::format("unknown key '{}'; {}", keys_[i], suggest(keys_[i], valid)));
  }
}

Config& Config::set_origin(std::string origin) {
  origin_ = std::move(origin);
  return *this;
}

void Config::refuse(const std::string& reason) const {
  Fault{.cause = reason, .key = label_, .origin = origin_}.raise();
}

// GCC does not apply the header's visibility to a friend.
[[gnu::visibility("default")]] bool operator==(const Config& a, const Config& b) {
  if (is_number(a) && is_number(b) && a.kind_ != b.kind_) return a.as<double>() == b.as<double>();
  if (a.kind_ != b.kind_ || a.items_.size() != b.items_.size()) return false;
  if (a.kind_ == Config::Kind::table) {
    return std::all_of(a.keys_.begin(), a.keys_.end(),
                       [&](const std::string& key) { return b.contains(key) && a[key] == b[key]; });
  }
  return a.integer_ == b.integer_ && a.real_ == b.real_ && a.text_ == b.text_ &&
         a.items_ == b.items_;
}

std::string to_string(const Config& config) {
  switch (config.kind()) {
    case Config::Kind::null:
      return "null";
    case Config::Kind::boolean:
      return config.as<bool>() ? "true" : "false";
    case Config::Kind::integer:
      return std::to_string(config.as<std::int64_t>());
    case Config::Kind::real:
      return fmt::format("{}", config.as<double>());
    case Config::Kind::text:
      return quoted(config.as<std::string>());
    case Config::Kind::list:
    case Config::Kind::table:
      break;
  }
  const bool is_table = config.kind() == Config::Kind::table;
  std::string text;
  for (std::size_t i = 0; i < config.items().size(); ++i) {
    if (i > 0) text += ", ";
    if (is_table) text += key_text(config.keys()[i]) + " = ";
    text += to_string(config.items()[i]);
  }
  return is_table ? '{' + text + '}' : '[' + text + ']';
}

std::ostream& operator<<(std::ostream& out, const Config& config) {
  return out << to_string(config);
}

}  // namespace glia
