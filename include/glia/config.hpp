#pragma once

#include <glia/detail/name_index.hpp>
#include <glia/shape.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// A JSON-like value that describes a module, a loss, an optimizer or a schedule:
/// `Config{{"type", "linear"}, {"out", 64}}`. Its faults are `InputError`s.
class Config {
 public:
  enum class Kind : std::uint8_t { null, boolean, integer, real, text, list, table };
  using Entry = std::pair<std::string, Config>;

  Config() = default;
  template <std::integral T>
  Config(T value)
      : kind_(std::is_same_v<T, bool> ? Kind::boolean : Kind::integer),
        integer_(static_cast<std::int64_t>(value)) {}
  Config(double value) : kind_(Kind::real), real_(value) {}
  Config(std::string text) : kind_(Kind::text), text_(std::move(text)) {}
  Config(const char* text) : Config(std::string(text)) {}
  Config(const Shape& integers);
  Config(std::initializer_list<Entry> entries);
  static Config list(std::vector<Config> items = {});
  static Config table();

  Kind kind() const { return kind_; }
  /// The value as bool, an integer type, a floating-point type (from an integer too), std::string,
  /// Axes (from one integer or a list) or std::vector<double>.
  template <class T>
  T as() const;
  /// The items of a list, or the values of a table in the order of `keys`.
  const std::vector<Config>& items() const;
  const std::vector<std::string>& keys() const { return keys_; }

  /// Null if the key is absent.
  const Config* find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  /// Throws if the key is absent.
  const Config& operator[](std::string_view key) const;
  template <class T>
  T get(std::string_view key) const {
    return (*this)[key].template as<T>();
  }
  template <class T>
  T get(std::string_view key, T fallback) const {
    return contains(key) ? get<T>(key) : std::move(fallback);
  }
  std::string get(std::string_view key, const char* fallback) const {
    return get<std::string>(key, fallback);
  }

  /// Adds an entry to a table or a null value, or replaces the one of that key.
  Config& set(std::string_view key, Config value);
  /// Adds an item to a list or a null value.
  Config& push_back(Config item);

  /// The entry "type" of a table, or the text itself: "adam" stands for {type = "adam"}.
  std::string type() const;
  /// The position of this text among `names`. Any other text is an error with the nearest name.
  std::size_t choice(const std::vector<std::string>& names) const;
  /// Throws for a key that is not `valid`, with the nearest one that is.
  void check_keys(const std::vector<std::string>& valid) const;

  /// Where the value was written, as "file:line". Errors about it begin with this.
  const std::string& origin() const { return origin_; }
  Config& set_origin(std::string origin);
  /// Throws an `InputError` that begins with the origin.
  [[noreturn]] void refuse(const std::string& reason) const;

  /// Origins and the order of keys do not count.
  friend bool operator==(const Config& a, const Config& b);

 private:
  void require(bool holds, std::string_view expected) const;

  Kind kind_ = Kind::null;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  detail::NameIndex index_;
  std::vector<Config> items_;
  std::string origin_;
  /// The key under which this value stands, for messages.
  std::string label_;
};

template <>
bool Config::as() const;
template <>
std::int64_t Config::as() const;
template <>
double Config::as() const;
template <>
std::string Config::as() const;
template <>
Axes Config::as() const;
template <>
std::vector<double> Config::as() const;

template <class T>
T Config::as() const {
  static_assert(std::is_arithmetic_v<T>, "a Config holds no such type");
  if constexpr (std::is_integral_v<T>) {
    const auto value = as<std::int64_t>();
    using Limits = std::numeric_limits<T>;
    require(std::in_range<T>(value), "an integer from " + std::to_string(Limits::min()) + " to " +
                                         std::to_string(Limits::max()));
    return static_cast<T>(value);
  } else {
    return static_cast<T>(as<double>());
  }
}

/// One line in the style of TOML: `{type = "linear", out = 64}`.
std::string to_string(const Config& config);
std::ostream& operator<<(std::ostream& out, const Config& config);

}  // namespace glia

#pragma GCC visibility pop
