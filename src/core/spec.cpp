#include "core/spec.hpp"

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>

namespace glia {

Spec& Spec::set(const char* key, Config value) {
  config_.set(key, std::move(value));
  return *this;
}

Spec& Spec::require(bool holds, const char* key, const std::string& rule) {
  if (holds) return *this;
  Fault{.cause = fmt::format("'{}' {}", key, rule), .type = config_.type(), .key = key}.raise();
}

Spec& Spec::checked(const char* key, Config value, bool holds, const std::string& expected) {
  if (!holds) require(false, key, fmt::format("must be {}, not {}", expected, to_string(value)));
  return set(key, std::move(value));
}

Spec& Spec::at_least(const char* key, std::int64_t value, std::int64_t least) {
  return checked(key, value, value >= least, fmt::format("at least {}", least));
}

Spec& Spec::each_at_least(const char* key, const Axes& values, std::int64_t least,
                          std::size_t axes) {
  if (values.size() == 1) return at_least(key, values[0], least);
  checked(key, values, !values.empty() && (axes == 0 || values.size() == axes),
          axes == 0 ? "one or more integers" : fmt::format("one integer or a list of {}", axes));
  return checked(key, values, *std::min_element(values.begin(), values.end()) >= least,
                 fmt::format("at least {} on each axis", least));
}

Spec& Spec::finite(const char* key, double value) {
  return checked(key, value, std::isfinite(value), "finite");
}

Spec& Spec::positive(const char* key, double value) {
  return finite(key, value).checked(key, value, value > 0, "above 0");
}

Spec& Spec::non_negative(const char* key, double value) {
  return finite(key, value).checked(key, value, value >= 0, "at least 0");
}

Spec& Spec::fraction(const char* key, double value) {
  return checked(key, value, value >= 0 && value <= 1, "from 0 to 1");
}

std::size_t Spec::choice(const char* key, const std::vector<std::string>& names) const {
  try {
    return config_[key].choice(names);
  } catch (const Error& error) {
    blame(config_, error);
  }
}

Spec& Spec::divides(const char* divisor, const char* key) {
  const auto part = config_.get<std::int64_t>(divisor);
  const auto whole = config_.get<std::int64_t>(key);
  return require(whole % part == 0, divisor,
                 fmt::format("must divide '{}', but {} does not divide {}", key, part, whole));
}

std::size_t find_type(const Config& config, const std::vector<std::string>& names,
                      const std::string& kind) {
  const std::string type = config.type();
  const auto found = std::find(names.begin(), names.end(), type);
  if (found != names.end()) return found - names.begin();
  const Config* entry = config.find("type");
  (entry != nullptr && !entry->origin().empty() ? *entry : config)
      .refuse(fmt::format("unknown {} type '{}'; {}", kind, type, suggest(type, names)));
}

void blame(const Config& config, const Error& error) {
  Fault fault = Fault::of(error);
  fault.is_input_error = true;
  if (fault.type.empty() && fault.path.empty()) fault.type = config.type();
  const Config* option = fault.path.empty() ? config.find(fault.key) : nullptr;
  if (fault.origin.empty() && option != nullptr) fault.origin = option->origin();
  if (fault.origin.empty()) fault.origin = config.origin();
  fault.raise();
}

}  // namespace glia
