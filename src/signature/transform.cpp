#include "signature/transform.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "signature/dates.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace glia {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// Keeps the sign. The slope at 0 is taken as 0, since it may be infinite.
Tensor signed_power(const Tensor& x, double exponent) {
  return sign(x) * pow(where(x == 0, 1, abs(x)), exponent);
}

double positive_option(const Config& value, const Field& field) {
  const auto number = value.as<double>();
  if (number > 0 && std::isfinite(number)) return number;
  value.refuse(
      fmt::format("the transform of '{}' needs a number above 0, not {}", field.name, number));
}

double period_of_angle(const Field& field) {
  const std::string units = usual_spelling(field.units);
  if (units.starts_with("degree") && units.find_first_of("CFK") == std::string::npos) return 360;
  if (units == "rad" || units.starts_with("radian")) return full_turn;
  field.transform.refuse(fmt::format(
      "the units of '{}' do not say whether it is in degrees or radians; give its period, as in "
      "{{ type = \"angle\", period = 360 }}",
      field.name));
}

}  // namespace

Transform::Transform(const Field& field) {
  const Config& given = field.transform;
  if (given == Config()) return;
  Config options = given.kind() == Config::Kind::table ? given : Config{{"type", given}};
  options.set_origin(given.origin());
  const Names names{"none", "log", "power", "angle", "time", "categories"};
  const std::string& name = names[options["type"].choice(names)];
  if (name == "log") {
    options.check_keys({"type", "offset"});
    type = Type::log;
    offset_ = options.get("offset", 0.0);
    if (!std::isfinite(offset_)) given.refuse("'offset' must be a finite number");
  } else if (name == "power") {
    options.check_keys({"type", "exponent"});
    type = Type::power;
    exponent_ = positive_option(options["exponent"], field);
  } else if (name == "angle") {
    options.check_keys({"type", "period"});
    type = Type::cycle;
    periods_ = {options.contains("period") ? positive_option(options["period"], field)
                                           : period_of_angle(field)};
  } else if (name == "time") {
    read_periods(field, options);
  } else if (name == "categories") {
    read_codes(field, options);
  }
}

void Transform::read_periods(const Field& field, const Config& options) {
  options.check_keys({"type", "periods"});
  type = Type::cycle;
  const std::optional<TimeScale> scale = TimeScale::of(field.units, field.calendar);
  if (scale) offset_ = -scale->new_year();
  const Config periods =
      options.contains("periods") ? options["periods"] : text_list({"day", "year"});
  const bool is_list = periods.kind() == Config::Kind::list;
  for (const Config& period : is_list ? periods.items() : std::vector{periods}) {
    if (period.kind() != Config::Kind::text) {
      periods_.push_back(positive_option(period, field));
    } else if (scale) {
      periods_.push_back(period.choice({"day", "year"}) == 0 ? scale->day() : scale->year());
    } else {
      options.refuse(fmt::format(
          "'{}' has no units such as 'hours since 2000-01-01', so its 'periods' must be numbers",
          field.name));
    }
  }
  if (periods_.empty()) options.refuse(fmt::format("'{}' needs a period", field.name));
}

void Transform::read_codes(const Field& field, const Config& options) {
  options.check_keys({"type", "codes"});
  type = Type::categories;
  codes_ = options.get<std::vector<double>>("codes", {});
  for (std::size_t i = 0; !options.contains("codes") && i < field.classes.size(); ++i) {
    if (!field.classes[i].empty()) codes_.push_back(static_cast<double>(i));
  }
  const auto is_whole = [](double code) { return code - std::floor(code) == 0; };
  if (codes_.empty() || !std::ranges::all_of(codes_, is_whole)) {
    options.refuse(fmt::format(
        "the categories of '{}' need its classes, or whole numbers as 'codes'", field.name));
  }
  std::ranges::sort(codes_);
  codes_.erase(std::unique(codes_.begin(), codes_.end()), codes_.end());
}

bool Transform::takes(double value) const {
  if (std::isnan(value)) return true;
  if (type == Type::log) return value + offset_ > 0;
  return type != Type::categories || std::ranges::binary_search(codes_, value);
}

std::string Transform::domain() const {
  if (type == Type::log) {
    return fmt::format(
        "but its logarithm needs values above {:g}; give the transform a larger 'offset', or use a "
        "power",
        least());
  }
  constexpr std::size_t most_shown = 20;
  return fmt::format("which is none of the categories {}{}",
                     fmt::join(std::span(codes_).first(std::min(codes_.size(), most_shown)), ", "),
                     codes_.size() > most_shown ? " and so on" : "");
}

double Transform::least() const { return type == Type::log ? 0 - offset_ : -HUGE_VAL; }

Tensor Transform::apply(const Tensor& values) const {
  if (!is_monotonic()) return values;
  // A gap must not put NaN into the gradients of what it came from.
  const Tensor is_gap = isnan(values.to(DType::float64));
  const Tensor x = where(is_gap, 1 - offset_, values.to(DType::float64));
  return where(is_gap, NAN, type == Type::log ? log(x + offset_) : signed_power(x, exponent_));
}

Tensor Transform::invert(const Tensor& transformed) const {
  if (!is_monotonic()) return transformed;
  const Tensor x = transformed.to(DType::float64);
  return type == Type::log ? exp(x) - offset_ : signed_power(x, 1 / exponent_);
}

std::int64_t Transform::width() const {
  return type == Type::cycle ? 2 * std::ssize(periods_)
                             : std::max<std::int64_t>(std::ssize(codes_), 1);
}

Tensor Transform::features(const Tensor& values, std::int64_t axis) const {
  const Tensor x = unsqueeze(values.to(DType::float64), axis);
  const auto along_axis = [&](const std::vector<double>& numbers) {
    Shape shape = Shape::filled(x.rank() - axis, 1);
    shape[0] = std::ssize(numbers);
    return tensor(numbers, shape).to(x.device());
  };
  if (type == Type::categories) {
    const Tensor flags = (x == along_axis(codes_)).to(DType::float64);
    return flatten(where(sum(flags, axis, true) > 0, flags, NAN), axis, axis + 1);
  }
  const Tensor turns = (x + offset_) / along_axis(periods_);
  const Tensor angles = full_turn * (turns - floor(turns));
  return flatten(concat({sin(angles), cos(angles)}, axis), axis, axis + 1);
}

Tensor Transform::positions(const Tensor& values) const {
  const Tensor codes = tensor(codes_, {width()}).to(values.device());
  const Tensor is_code = unsqueeze(values.to(DType::float64), -1) == codes;
  return sum(where(is_code, arange(width(), DType::int64, values.device()) + 1, 0), -1) - 1;
}

}  // namespace glia
