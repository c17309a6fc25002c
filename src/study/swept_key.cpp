#include "study/swept_key.hpp"

#include <glia/text.hpp>

#include "job/job_file.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace glia::study {
namespace {

/// In the order of `SweptKey::Spread`.
const std::vector<std::string>& range_names() {
  static const std::vector<std::string> names{"uniform", "log_uniform", "integers"};
  return names;
}

bool describes_range(const Config& table) {
  return table.keys().size() == 1 && std::ranges::count(range_names(), table.keys()[0]) > 0;
}

}  // namespace

std::vector<std::string> paths_in(const std::string& name) {
  std::vector<std::string> paths;
  std::istringstream parts(name);
  for (std::string path; std::getline(parts >> std::ws, path, ',');)
    paths.push_back(path.substr(0, path.find_last_not_of(' ') + 1));
  return paths;
}

bool is_within(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '.');
}

SweptKey::SweptKey(std::string written, const Config& description)
    : name(std::move(written)), description_(description) {
  constexpr std::int64_t deepest = 50;
  const std::vector<std::string> paths = paths_in(name);
  for (const std::string& path : paths) {
    if (path.find('.') == std::string::npos || std::ranges::count(path, '.') > deepest)
      refuse("a key names a setting in a section, as \"train.lr\" does");
  }
  if (paths.empty()) refuse("the key is empty");
  if (description.kind() == Config::Kind::list) {
    values_ = description.items();
    if (values_.empty()) refuse("the list is empty");
    for (const Config& value : values_) {
      if (std::ranges::count(values_, value) > 1) refuse(to_string(value) + " is listed twice");
    }
    return;
  }
  if (!describes_range(description)) {
    refuse(fmt::format(
        "expected a list of values, or a range such as {{ log_uniform = [1e-4, 1e-2] }}, not {}",
        to_string(description)));
  }
  spread_ = static_cast<Spread>(Config(description.keys()[0]).choice(range_names()));
  const Config& ends = description.items()[0];
  values_ = job::one_or_many(ends);
  if (values_.size() != 2 || !(low() < high()) || !std::isfinite(high() - low()))
    refuse(fmt::format("a range is two numbers, the lower first, not {}", to_string(ends)));
  if (spread_ == Spread::log_uniform && low() <= 0) refuse("'log_uniform' must start above 0");
  // So that both ends are whole, and neither is too large.
  for (const Config& end : values_) {
    if (spread_ == Spread::integers) end.as<std::int32_t>();
  }
  if (spread_ != Spread::integers) values_ = {within_range(low()), within_range(high())};
}

/// Without quotes, TOML makes nested tables of a dotted key.
void SweptKey::collect(const Config& table, const std::string& prefix,
                       std::vector<SweptKey>& keys) {
  for (const std::string& key : table.keys()) {
    const Config& entry = table[key];
    const bool is_quoted = key.find('.') != std::string::npos;
    if (!entry.keys().empty() && !is_quoted && !describes_range(entry)) {
      collect(entry, prefix + key + '.', keys);
      continue;
    }
    const SweptKey added(prefix + key, entry);
    if (job::is_from_command_line(entry))
      std::erase_if(keys, [&](const SweptKey& old) { return old.name == added.name; });
    keys.push_back(added);
  }
}

std::vector<SweptKey> SweptKey::read_all(const Config& values) {
  if (values.keys().empty()) values.refuse("[sweep.values] must be a table with a key or more");
  std::vector<SweptKey> keys;
  collect(values, "", keys);
  std::ranges::sort(keys, {}, &SweptKey::name);
  std::vector<std::string> earlier;
  for (const SweptKey& key : keys) {
    for (const std::string& path : paths_in(key.name)) {
      const auto is_replaced = [&](const std::string& old) { return is_within(old, path); };
      if (const auto old = std::ranges::find_if(earlier, is_replaced); old != earlier.end())
        key.refuse(fmt::format("'{}' is swept twice", *old));
      earlier.push_back(path);
    }
  }
  return keys;
}

/// Six digits are enough for a setting, and can be read and typed.
Config SweptKey::within_range(double value) const {
  if (spread_ != Spread::integers && value > low() && value < high())
    value = config_from_json(fmt::format("{:.5e}", value), "").as<double>();
  value = std::clamp(value, low(), high());
  Config config = spread_ == Spread::integers ? Config(std::llround(value)) : Config(value);
  return config.set_origin(description_.origin());
}

Config SweptKey::draw(const Generator& generator) const {
  const auto share = generator.uniform({}, DType::float64).item<double>();
  switch (spread_) {
    case Spread::uniform:
      return within_range(std::lerp(low(), high(), share));
    case Spread::log_uniform:
      return within_range(std::exp(std::lerp(std::log(low()), std::log(high()), share)));
    case Spread::integers:
      return within_range(std::floor(std::lerp(low(), high() + 1, share)));
    case Spread::list:
      break;
  }
  return values_[static_cast<std::size_t>(share * values_.size())];
}

Config SweptKey::perturb(const Config& value, double step, const Generator& generator) const {
  const int sign = generator.uniform({}).item<double>() < 0.5 ? -1 : 1;
  if (is_list()) {
    const std::int64_t position = std::ranges::find(values_, value) - values_.begin();
    return values_[std::clamp<std::int64_t>(position + sign, 0, std::ssize(values_) - 1)];
  }
  const auto number = value.as<double>();
  if (spread_ == Spread::log_uniform) return within_range(number * std::pow(1 + step, sign));
  const double distance = step * (high() - low());
  return within_range(number +
                      sign * (spread_ == Spread::integers ? std::ceil(distance) : distance));
}

void SweptKey::refuse(const std::string& reason) const {
  description_.refuse(fmt::format("cannot sweep '{}': {}", name, reason));
}

}  // namespace glia::study
