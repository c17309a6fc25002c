#include "io/json.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"

namespace glia::io {
namespace {

/// Code that walks a document recurses, and real documents nest a few dozen levels at most.
constexpr int max_depth = 200;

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

}  // namespace glia::io
