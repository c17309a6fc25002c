#include "onnx/export/sizes.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

template <class Combine>
Size combined(const char* op, const Size& a, const Size& b, Combine combine) {
  Series values(a.values.size());
  std::ranges::transform(a.values, b.values, values.begin(), combine);
  if (values == a.values) return a;
  if (is_fixed(values)) return a.like(values[0]);
  return {values, a.writer->emit(op, {a.name, b.name}), a.writer};
}

/// A formula may be fitted to the first probes alone.
std::span<const Integer> beside(const Series& series, const Size& size) {
  return std::span(size.values).first(series.size());
}

bool starts_as(const Series& series, const Size& size) {
  return std::ranges::equal(series, beside(series, size));
}

/// `(factor * size + offset) / divisor`, rounded down, if the probes settle all three.
std::optional<Size> as_line(const Series& series, const Size& size, Integer divisor) {
  const std::span sizes = beside(series, size);
  const auto [least, most] = std::ranges::minmax_element(sizes);
  if (*least == *most) return {};
  const Integer rise = series[most - sizes.begin()] - series[least - sizes.begin()];
  const Integer factor = std::llround(static_cast<double>(rise) * divisor / (*most - *least));
  if (std::abs(static_cast<double>(factor) * *most) > 0x1p60) return {};
  Series gaps;
  for (std::size_t i = 0; i < series.size(); ++i)
    gaps.push_back(divisor * series[i] - factor * size.values[i]);
  const auto [low, high] = std::ranges::minmax(gaps);
  const bool is_exact = low == high;
  if (!is_exact && (high - low != divisor - 1 || std::ranges::min(series) < 0)) return {};
  return (size * factor + high) / divisor;
}

/// `size + offset` up to a limit, or from a limit on, as the ends of a slice are.
std::optional<Size> as_clipped(const Series& series, const Size& size) {
  const std::span sizes = beside(series, size);
  const auto [least, most] = std::ranges::minmax_element(sizes);
  const Integer low = series[least - sizes.begin()], high = series[most - sizes.begin()];
  const Size rising = size + (low - *least);
  for (const Size& guess : {rising + high - larger_of(rising, size.like(high)),
                            larger_of(size + (high - *most), size.like(low))}) {
    if (starts_as(series, guess)) return guess;
  }
  return {};
}

template <class Number>
[[noreturn]] void fail_to_fit(const std::vector<Number>& series) {
  std::string some;
  for (std::size_t i = 0; i < std::min<std::size_t>(series.size(), 4); ++i)
    some += fmt::format("{:.7g}, ", static_cast<double>(series[i]));
  fail(
      "a number follows the dynamic axes by no simple formula: it is {}... in the traces. It comes "
      "from the function, or from one of Glia's operations that need a fixed axis (see the limits "
      "of exporting in docs/onnx.md)",
      some);
}

}  // namespace

bool is_fixed(const Series& series) {
  return std::ranges::count(series, series[0]) == series.size();
}

Size Size::like(Integer value) const {
  return {Series(values.size(), value), writer->integers({value}), writer};
}

Size operator+(const Size& a, const Size& b) { return combined("Add", a, b, std::plus()); }
Size operator-(const Size& a, const Size& b) { return combined("Sub", a, b, std::minus()); }
Size operator*(const Size& a, const Size& b) { return combined("Mul", a, b, std::multiplies()); }
Size operator/(const Size& a, const Size& b) { return combined("Div", a, b, std::divides()); }
Size larger_of(const Size& a, const Size& b) { return combined("Max", a, b, std::ranges::max); }

void Sizes::note(const Size& size) {
  if (!size.is_fixed() && std::ranges::count(known_, size.values, &Size::values) == 0)
    known_.push_back(size);
}

void Sizes::note_axis(const std::string& tensor, Integer axis, const Series& series) {
  note({series, writer_->emit("Shape", {tensor}, {{"start", axis}, {"end", axis + 1}}), writer_});
}

std::optional<Size> Sizes::as_sum_of_two(const Series& series) const {
  for (const Size& first : known_) {
    for (const Integer factor : {1, -1, 2, -2, 3}) {
      Series rest = series;
      for (std::size_t i = 0; i < rest.size(); ++i) rest[i] -= factor * first.values[i];
      for (const Size& second : known_) {
        if (const auto line = as_line(rest, second, 1)) return *line + first * factor;
      }
    }
  }
  return {};
}

/// The simplest formulas come first, since they are the least likely to fit by chance.
std::optional<Size> Sizes::find(const Series& series, int most_factors) const {
  if (is_fixed(series))
    return Size{Series(probes_, series[0]), writer_->integers({series[0]}), writer_};
  for (const Size& size : known_) {
    if (starts_as(series, size)) return size;
  }
  for (const Size& size : known_) {
    if (auto line = as_line(series, size, 1)) return line;
  }
  for (const Size& size : known_) {
    const auto divides = [](Integer value, Integer divisor) {
      return divisor > 0 && value % divisor == 0;
    };
    if (most_factors == 1 || !std::ranges::equal(series, beside(series, size), divides)) continue;
    Series rest(series.size());
    std::ranges::transform(series, size.values, rest.begin(), std::divides());
    if (const auto other = find(rest, most_factors - 1)) return size * *other;
  }
  for (const Size& size : known_) {
    if (auto clipped = as_clipped(series, size)) return clipped;
  }
  constexpr Integer largest_divisor = 64;
  for (Integer divisor = 2; divisor <= largest_divisor; ++divisor) {
    for (const Size& size : known_) {
      if (auto line = as_line(series, size, divisor)) return line;
    }
  }
  return as_sum_of_two(series);
}

Size Sizes::fit(const Series& series) {
  const std::optional<Size> found = find(series, /*most_factors=*/4);
  if (!found) fail_to_fit(series);
  note(*found);
  return *found;
}

std::string Sizes::vector(const std::vector<Series>& entries) {
  Shape fixed;
  Names parts;
  for (const Series& entry : entries) {
    if (is_fixed(entry)) fixed.push_back(entry[0]);
    parts.push_back(fit(entry).name);
  }
  return fixed.size() == entries.size() ? writer_->integers(fixed)
                                        : writer_->emit("Concat", parts, {{"axis", 0}});
}

std::string Sizes::real(const std::vector<double>& series, DType dtype) {
  const auto is_first = [&](double value) {
    return value == series[0] || (std::isnan(value) && std::isnan(series[0]));
  };
  if (std::ranges::all_of(series, is_first)) return writer_->number(series[0], dtype);
  const auto as_real = [&](const Size& size, DType wanted) {
    return writer_->cast(writer_->emit("Squeeze", {size.name}), DType::int64, wanted);
  };
  const double tolerance = dtype == DType::float64 ? 1e-14 : dtype == DType::float32 ? 4e-7 : 1e-2;
  const auto is_near = [&](double value, double guess) {
    return std::abs(guess - value) <= tolerance * std::abs(value);
  };
  // Large counts have been rounded, so they can only confirm what the earlier probes give.
  for (const double exact : {0x1p53, dtype == DType::bfloat16 ? 0x1p8 : 0x1p24}) {
    const Series counts(series.begin(), std::ranges::find_if_not(series, [&](double value) {
                          return value == std::trunc(value) && std::abs(value) < exact;
                        }));
    const std::optional<Size> whole = counts.size() > 2 ? find(counts, 4) : std::nullopt;
    if (whole && std::ranges::equal(series, whole->values, is_near)) return as_real(*whole, dtype);
  }
  // A multiple of a power of a size, such as the spacing of a grid.
  for (const Size& size : known_) {
    for (const Integer offset : {0, -1, 1}) {
      for (const double power : {1.0, -1.0, 0.5, -0.5, 2.0, -2.0}) {
        const double factor = series[0] / std::pow(size.values[0] + offset, power);
        const auto fits = [&](double value, Integer base) {
          return is_near(value, factor * std::pow(base + offset, power));
        };
        if (!std::ranges::equal(series, size.values, fits)) continue;
        const std::string raised = writer_->emit("Pow", {as_real(size + offset, DType::float64),
                                                         writer_->number(power, DType::float64)});
        return writer_->cast(
            writer_->emit("Mul", {raised, writer_->number(factor, DType::float64)}), DType::float64,
            dtype);
      }
    }
  }
  fail_to_fit(series);
}

}  // namespace glia::onnx
