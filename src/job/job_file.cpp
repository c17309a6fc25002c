#include "job/job_file.hpp"

#include <glia/job.hpp>

#include "io/file.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <functional>
#include <sstream>

namespace glia {
namespace job {
namespace {

/// How the origin of a value from the command line starts.
constexpr std::string_view setting_origin = "--set ";

using Origin = std::function<std::string(const toml::node&)>;

constexpr int max_nesting = 200;

/// Where the string or the comment that starts at `at` ends.
std::size_t end_of_text(std::string_view text, std::size_t at) {
  const char quote = text[at];
  if (quote == '#') return text.find('\n', at);
  const std::size_t width = text.substr(at, 3) == std::string(3, quote) ? 3 : 1;
  const std::string_view closing = text.substr(at, width);
  for (at += width; at < text.size(); at += quote == '"' && text[at] == '\\' ? 2 : 1) {
    if (text.substr(at, width) != closing) continue;
    return width == 1 ? at + 1 : text.find_first_not_of(quote, at);
  }
  return at;
}

/// Each dot in a key is a level of recursion in the TOML library, which sets no limit to them.
void check_dots(std::string_view text, const std::string& origin) {
  constexpr std::int64_t most = 20'000;
  std::int64_t dots = 0;
  for (std::size_t at = 0; (at = text.find_first_of(".#'\"", at)) != std::string_view::npos;) {
    if (text[at] == '.') ++dots;
    at = text[at] == '.' ? at + 1 : end_of_text(text, at);
  }
  if (dots > most)
    fail<InputError>("{}: a job can have {} dots outside quotes at most", origin, most);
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
    std::ostringstream date;
    node.visit([&](const auto& value) { date << value; });
    config = date.str();
  }
  config.set_origin(origin(node));
  return config;
}

/// A value as TOML writes it, or else the text as it stands, so that paths need no quotes.
Config setting_value(const std::string& text, const std::string& origin) {
  check_dots(text, origin);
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

std::string toml_entry(const std::string& key, const Config& value) {
  if (value.kind() != Config::Kind::list || value.items().size() < 2) {
    return fmt::format("{} = {}\n", toml_key(key), toml_value(value));
  }
  std::string text = toml_key(key) + " = [\n";
  for (const Config& item : value.items()) text += fmt::format("  {},\n", toml_value(item));
  return text + "]\n";
}

}  // namespace

std::string resolve_path(const Config& path, const std::string& base) {
  namespace fs = std::filesystem;
  const std::string& origin = path.origin();
  const fs::path job_file = is_from_command_line(path) ? "" : origin.substr(0, origin.rfind(':'));
  return (base.empty() ? job_file.parent_path() : fs::path(base)) / path.as<std::string>();
}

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

bool is_from_command_line(const Config& value) {
  return value.origin().starts_with(setting_origin);
}

std::string absolute_path(const std::string& path) { return std::filesystem::absolute(path); }

void check_keys(const Config& table, const std::vector<std::string>& valid) {
  if (table.kind() != Config::Kind::table) {
    table.refuse(fmt::format("expected a table of settings, not {}", to_string(table)));
  }
  table.check_keys(valid);
}

void check_sections(const Config& job, std::vector<std::string> valid) {
  if (const auto version = job.get<std::int64_t>("version", 1); version != 1) {
    job["version"].refuse(
        fmt::format("the job has version {}, and this Glia reads version 1", version));
  }
  valid.emplace_back("version");
  check_keys(job, valid);
}

const Config& required_section(const Config& job, const char* name) {
  if (!job.contains(name)) job.refuse(fmt::format("[{}] is missing", name));
  return job[name];
}

Config value_or(const Config& table, std::string_view key, Config fallback) {
  return table.contains(key) ? table[key] : fallback.set_origin(table.origin());
}

std::vector<Config> one_or_many(const Config& config) {
  return config.kind() == Config::Kind::list ? config.items() : std::vector{config};
}

std::string to_toml(const Config& job) {
  std::string top = "version = 1\n", sections;
  for (const std::string& name : job.keys()) {
    if (job[name].kind() != Config::Kind::table) {
      top += toml_entry(name, job[name]);
      continue;
    }
    sections += fmt::format("\n[{}]\n", toml_key(name));
    for (const std::string& key : job[name].keys()) sections += toml_entry(key, job[name][key]);
  }
  return top + sections;
}

}  // namespace job

Config parse_job(std::string_view text, const std::string& name) {
  job::check_dots(text, name);
  try {
    return job::to_config(toml::parse(text), [&](const toml::node& node) {
      return fmt::format("{}:{}", name, node.source().begin.line);
    });
  } catch (const toml::parse_error& error) {
    fail<InputError>("{}:{}: {}", name, error.source().begin.line, error.description());
  }
}

Config read_job(const std::string& path, const std::vector<std::string>& settings) {
  constexpr std::size_t max_size = 16 << 20;
  io::InputFile file(path);
  const std::string_view text = file.peek(max_size + 1);
  if (text.size() > max_size)
    file.refuse("this is no job file, as it has more than {} bytes", max_size);
  Config description = parse_job(text, path);
  for (const std::string& setting : settings) {
    const std::string origin = std::string(job::setting_origin) + setting;
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      fail<InputError>("{}: a setting has the form train.epochs=5", origin);
    }
    if (std::ranges::count(setting.substr(0, equals), '.') > job::max_nesting) {
      fail<InputError>("{}: this is nested more than {} levels deep", origin, job::max_nesting);
    }
    description = job::with_setting(description, setting.substr(0, equals),
                                    job::setting_value(setting.substr(equals + 1), origin));
  }
  return description;
}

}  // namespace glia
