#pragma once

#include <glia/config.hpp>
#include <glia/random.hpp>

#include <string>
#include <vector>

namespace glia::study {

/// An entry of [sweep.values]: which settings of the job vary, and over what.
class SweptKey {
 public:
  /// Those of a table, sorted, so that a setting comes before the ones inside it.
  static std::vector<SweptKey> read_all(const Config& values);

  bool is_list() const { return spread_ == Spread::list; }
  /// The values of a list, or the two ends of a range.
  const std::vector<Config>& values() const { return values_; }
  Config draw(const Generator& generator) const;
  /// A value near this one, above or below. `step` is how far it moves within a range.
  Config perturb(const Config& value, double step, const Generator& generator) const;
  [[noreturn]] void refuse(const std::string& reason) const;

  /// As it is written.
  std::string name;

 private:
  enum class Spread : std::uint8_t { uniform, log_uniform, integers, list };

  SweptKey(std::string written, const Config& description);
  static void collect(const Config& table, const std::string& prefix, std::vector<SweptKey>& keys);
  double low() const { return values_[0].as<double>(); }
  double high() const { return values_[1].as<double>(); }
  Config within_range(double value) const;

  Config description_;
  Spread spread_ = Spread::list;
  std::vector<Config> values_;
};

/// A key's name may have several, between commas, which all get the same value.
std::vector<std::string> paths_in(const std::string& name);
/// Whether a dotted path is `prefix`, or leads into it.
bool is_within(std::string_view path, std::string_view prefix);

}  // namespace glia::study
