#include "job/job_file.hpp"

#include "io/file.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <functional>

namespace glia::job {
namespace {

/// How the origin of a value from the command line starts.
constexpr std::string_view setting_origin = "--set ";

using Origin = std::function<std::string(const toml::node&)>;

constexpr int max_nesting = 200;

/// Each dot in a key is a level of recursion in the TOML library, which sets no limit to them.
void check_dots(std::string_view text, const std::string& origin) {
  constexpr std::int64_t most = 20'000;
  if (std::ranges::count(text, '.') <= most) return;
  fail<InputError>("{}: a job can have {} dots at most", origin, most);
}

Config to_config(const toml::node& node, const Origin& origin, int depth = 0) {
  if (depth > max_nesting) {
    fail<InputError>("{}: this is nested more than {} levels deep", origin(node), max_nesting);
  }
  Config config;
  if (const auto* table = node.as_table()) {
    config = Config::table();
    for (const auto& [key, value] : *table)
      config.set(key.str(), to_config(value, origin, depth + 1));
  } else if (const auto* array = node.as_array()) {
    config = Config::list();
    for (const toml::node& item : *array) config.push_back(to_config(item, origin, depth + 1));
  } else if (const auto* text = node.as_string()) {
    config = text->get();
  } else if (const auto* integer = node.as_integer()) {
    config = integer->get();
  } else if (const auto* real = node.as_floating_point()) {
    config = real->get();
  } else if (const auto* flag = node.as_boolean()) {
    config = flag->get();
  } else {
    fail<InputError>("{}: no setting takes a date or a time; put text in quotes", origin(node));
  }
  config.set_origin(origin(node));
  return config;
}

/// A value as TOML writes it, or else the text as it stands, so that paths need no quotes.
Config setting_value(const std::string& text, const std::string& origin) {
  try {
    const toml::table parsed = toml::parse("value = " + text);
    const toml::node& value = *parsed.get("value");
    if (!value.is_date() && !value.is_time() && !value.is_date_time()) {
      return to_config(value, [&](const toml::node&) { return origin; });
    }
  } catch (const toml::parse_error& error) {
    if (text.find_first_of("[{\"'") == 0) fail<InputError>("{}: {}", origin, error.description());
  }
  return Config(text).set_origin(origin);
}

/// `parent` with `value` at a dotted `path` below it. A number in the path picks from a list.
Config with_setting(Config parent, std::string_view path, const Config& value) {
  const std::string_view key = path.substr(0, path.find('.'));
  const auto changed = [&](const Config& child) {
    return key == path ? value : with_setting(child, path.substr(key.size() + 1), value);
  };
  if (parent.kind() == Config::Kind::list) {
    std::vector<Config> items = parent.items();
    std::size_t index = items.size();
    if (std::from_chars(key.begin(), key.end(), index).ptr != key.end() || index >= items.size()) {
      value.refuse(fmt::format("'{}' is no position in a list of {}", key, items.size()));
    }
    items[index] = changed(items[index]);
    return Config::list(std::move(items)).set_origin(parent.origin());
  }
  if (parent.kind() == Config::Kind::text) {
    parent = Config{{"type", parent}}.set_origin(parent.origin());
  }
  if (parent.kind() != Config::Kind::table) parent = Config::table().set_origin(value.origin());
  return parent.set(key, changed(parent.contains(key) ? parent[key] : Config()));
}

/// A key may be a column's name, which can hold anything.
std::string toml_key(const std::string& key) {
  constexpr std::string_view bare = "abcdefghijklmnopqrstuvwxyz0123456789_";
  return !key.empty() && key.find_first_not_of(bare) == std::string::npos ? key
                                                                          : to_string(Config(key));
}

std::string toml_value(const Config& value) {
  const bool is_table = value.kind() == Config::Kind::table;
  if (!is_table && value.kind() != Config::Kind::list) return to_string(value);
  std::string text;
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    if (i > 0) text += ", ";
    if (is_table) text += toml_key(value.keys()[i]) + " = ";
    text += toml_value(value.items()[i]);
  }
  return is_table ? '{' + text + '}' : '[' + text + ']';
}

}  // namespace

Config parse_job(std::string_view text, const std::string& name) {
  check_dots(text, name);
  try {
    return to_config(toml::parse(text), [&](const toml::node& node) {
      return fmt::format("{}:{}", name, node.source().begin.line);
    });
  } catch (const toml::parse_error& error) {
    fail<InputError>("{}:{}: {}", name, error.source().begin.line, error.description());
  }
}

Config read_job_file(const std::string& path, const std::vector<std::string>& settings) {
  constexpr std::size_t max_size = 16 << 20;
  io::InputFile file(path);
  const std::string_view text = file.peek(max_size + 1);
  if (text.size() > max_size)
    file.refuse("this is no job file, as it has more than {} bytes", max_size);
  Config job = parse_job(text, path);
  for (const std::string& setting : settings) {
    const std::string origin = std::string(setting_origin) + setting;
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      fail<InputError>("{}: a setting has the form train.epochs=5", origin);
    }
    check_dots(setting, origin);
    if (std::ranges::count(setting.substr(0, equals), '.') > max_nesting) {
      fail<InputError>("{}: this is nested more than {} levels deep", origin, max_nesting);
    }
    job = with_setting(job, setting.substr(0, equals),
                       setting_value(setting.substr(equals + 1), origin));
  }
  return job;
}

std::string resolve_path(const Config& path) {
  const std::string& origin = path.origin();
  const std::filesystem::path job_file =
      origin.starts_with(setting_origin) ? "" : origin.substr(0, origin.rfind(':'));
  return job_file.parent_path() / path.as<std::string>();
}

std::string absolute_path(const std::string& path) { return std::filesystem::absolute(path); }

void check_keys(const Config& table, const std::vector<std::string>& valid) {
  if (table.kind() != Config::Kind::table) {
    table.refuse(fmt::format("expected a table of settings, not {}", to_string(table)));
  }
  table.check_keys(valid);
}

std::vector<Config> one_or_many(const Config& config) {
  return config.kind() == Config::Kind::list ? config.items() : std::vector{config};
}

std::string to_toml(const Config& job) {
  std::string text = "version = 1\n";
  for (const std::string& section : job.keys()) {
    text += fmt::format("\n[{}]\n", section);
    for (const std::string& key : job[section].keys()) {
      const Config& value = job[section][key];
      if (value.kind() != Config::Kind::list || value.items().size() < 2) {
        text += fmt::format("{} = {}\n", key, toml_value(value));
        continue;
      }
      text += key + " = [\n";
      for (const Config& item : value.items()) text += fmt::format("  {},\n", toml_value(item));
      text += "]\n";
    }
  }
  return text;
}

}  // namespace glia::job
