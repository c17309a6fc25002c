#include "io/json.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"

#include <cmath>

namespace glia {
namespace io {
namespace {

/// Code that walks a document recurses, and real documents nest a few dozen levels at most.
constexpr int max_depth = 200;
/// JSON has no infinity or NaN, so these are written as {"glia.real": "inf"}.
constexpr const char* real_key = "glia.real";

int depth_of(const Json& document) {
  int depth = 0;
  for (std::vector<const Json*> level{&document}; !level.empty(); ++depth) {
    std::vector<const Json*> below;
    for (const Json* parent : level) {
      for (const Json& child : *parent) {
        if (child.is_structured()) below.push_back(&child);
      }
    }
    level = std::move(below);
  }
  return depth;
}

Config to_config(const Json& json, const std::string& origin) {
  Config config;
  if (json.is_boolean()) {
    config = json.get<bool>();
  } else if (json.is_number_integer()) {
    config = json.get<std::int64_t>();
  } else if (json.is_number()) {
    config = json.get<double>();
  } else if (json.is_string()) {
    config = json.get<std::string>();
  } else if (json.is_array()) {
    config = Config::list();
    for (const Json& item : json) config.push_back(to_config(item, origin));
  } else if (json.contains(real_key) && json[real_key].is_string()) {
    config = parse_number(json[real_key].get<std::string>()).value_or(NAN);
  } else if (json.is_object()) {
    config = Config::table();
    for (const auto& item : json.items()) config.set(item.key(), to_config(item.value(), origin));
  }
  config.set_origin(origin);
  return config;
}

std::string real_to_json(double value) {
  return std::isfinite(value) ? Json(value).dump()
                              : fmt::format(R"({{"{}":"{}"}})", real_key, value);
}

/// Not through `Json`, which would sort the keys.
std::string items_to_json(const Config& config) {
  std::string json;
  for (std::size_t i = 0; i < config.items().size(); ++i) {
    if (i > 0) json += ',';
    if (config.kind() == Config::Kind::table) json += json_string(config.keys()[i]) + ':';
    json += to_json(config.items()[i]);
  }
  return json;
}

}  // namespace

Json parse_json(std::string_view text, const std::string& origin) {
  Json document = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) fail<InputError>("{} is damaged: it is not valid JSON", origin);
  if (depth_of(document) > max_depth) {
    fail<InputError>("{} is nested more than {} levels deep", origin, max_depth);
  }
  return document;
}

std::string json_string(std::string_view text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail<InputError>("the text '{}' is not UTF-8", printable(text));
  }
}

}  // namespace io

std::string to_json(const Config& config) {
  switch (config.kind()) {
    case Config::Kind::boolean:
      return config.as<bool>() ? "true" : "false";
    case Config::Kind::integer:
      return std::to_string(config.as<std::int64_t>());
    case Config::Kind::real:
      return io::real_to_json(config.as<double>());
    case Config::Kind::text:
      return io::json_string(config.as<std::string>());
    case Config::Kind::list:
      return '[' + io::items_to_json(config) + ']';
    case Config::Kind::table:
      return '{' + io::items_to_json(config) + '}';
    case Config::Kind::null:
      break;
  }
  return "null";
}

Config config_from_json(std::string_view text, const std::string& origin) {
  return io::to_config(io::parse_json(text, origin), origin);
}

}  // namespace glia
