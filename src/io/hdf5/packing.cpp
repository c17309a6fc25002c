#include "io/hdf5/packing.hpp"

#include "io/text.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>

namespace glia::io {
namespace {

/// The usual fill value of uint64 does not fit int64.
constexpr Encoding uint64_as_real{
    "u8",
    "",
    0,
    sizeof(double),
    DType::float64,
    [](const std::byte* stored, std::byte* out, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) {
        std::uint64_t element = 0;
        std::memcpy(&element, stored + i * sizeof element, sizeof element);
        reinterpret_cast<double*>(out)[i] = static_cast<double>(element);
      }
      return true;
    }};

/// Classic NetCDF has no unsigned types and OPeNDAP no signed bytes, so they mark such numbers.
const Encoding& with_sign(const Encoding& stored, const Attribute& is_unsigned) {
  const std::string word = is_unsigned.values.empty()   ? is_unsigned.text
                           : is_unsigned.values[0] != 0 ? "true"
                                                        : "false";
  if (stored.npy.find_first_of("iu") != 0 || word.find_first_of("tTfF") != 0) return stored;
  return *npy_encoding(fmt::format("{}{}", word.find_first_of("tT") == 0 ? 'u' : 'i', stored.size));
}

}  // namespace

Attribute text_attribute(const std::string& text) {
  Attribute found{.text = text.substr(0, text.find('\0'))};
  std::istringstream words(found.text);
  for (std::string word; words >> word;) {
    if (word.ends_with(',')) word.pop_back();
    std::optional<double> number = parse_number(word);
    // As in CDL, a letter at the end may give the type.
    if (!number) number = parse_number(word.substr(0, word.find_last_not_of("bBsSlLuUfFdD") + 1));
    if (!number) return {.text = found.text};
    found.values.push_back(*number);
    if (word.find_first_of(".eEfFdD") != std::string::npos)
      found.dtype = word.find_first_of("fF") == std::string::npos ? DType::float64 : DType::float32;
  }
  return found;
}

std::string units_from(const Attributes& find) {
  for (const char* name : {"units", "Units", "UNITS"}) {
    if (std::string units = find(name).text; !units.empty()) return units;
  }
  return "";
}

Packing::Packing(const Encoding& stored, const Attributes& find, double default_fill)
    : stored_(&stored), meant_(&with_sign(stored, find("_Unsigned"))), dtype_(meant_->dtype) {
  const Attribute scale = find("scale_factor"), offset = find("add_offset"),
                  own_fill = find("_FillValue");
  if (!scale.values.empty()) scale_ = scale.values[0];
  if (!offset.values.empty()) offset_ = offset.values[0];
  read_limits(find);
  for (const Attribute& marks : {own_fill, find("missing_value")}) {
    for (const double mark : marks.values) {
      fills_.push_back(as_stored(mark));
      if (marks.dtype != DType::float32 || dtype_ != DType::float64) continue;
      // Among doubles, -99.9f may have been written as -99.9 or as the float.
      fills_.push_back(static_cast<float>(mark));
      fills_.push_back(parse_number(fmt::to_string(static_cast<float>(mark))).value_or(NAN));
    }
  }
  if (has_fills() || is_scaled() || is_limited()) {
    const auto asks_for_double = [](const Attribute& each) {
      return each.text.empty() && each.dtype == DType::float64;
    };
    dtype_ =
        asks_for_double(scale) || asks_for_double(offset) ? DType::float64 : with_gaps().dtype_;
  }
  if (own_fill.values.empty()) fills_.push_back(as_stored(default_fill));
  std::erase_if(fills_, [](double fill) { return std::isnan(fill); });
}

Packing Packing::with_gaps() const {
  Packing real = *this;
  if (!is_floating(dtype_)) real.dtype_ = stored_->size <= 2 ? DType::float32 : DType::float64;
  return real;
}

double Packing::as_stored(double value) const {
  if (meant_->dtype == DType::float32) return static_cast<float>(value);
  const double range = std::pow(256.0, meant_->size);
  if (meant_->npy[0] == 'u' && value < 0) return value + range;
  return meant_->npy[0] == 'i' && meant_ != stored_ && value >= range / 2 ? value - range : value;
}

/// The conventions want limits in stored units, but real ones for packed integers are physical.
void Packing::read_limits(const Attributes& find) {
  const auto apply = [&](const Attribute& limit, std::size_t i, bool is_upper) {
    if (i >= limit.values.size()) return;
    const bool is_physical =
        is_scaled() && scale_ != 0 && !is_floating(meant_->dtype) && is_floating(limit.dtype);
    const double value = limit.values[i];
    (is_upper != (is_physical && scale_ < 0) ? most_ : least_) =
        is_physical ? std::round((value - offset_) / scale_) : as_stored(value);
  };
  apply(find("valid_min"), 0, false);
  apply(find("valid_max"), 0, true);
  if (const Attribute range = find("valid_range"); range.values.size() == 2) {
    apply(range, 0, false);
    apply(range, 1, true);
  }
  if (least_ > most_) std::swap(least_, most_);
}

template <class T>
Tensor Packing::unpack_as(Tensor values) const {
  const View<T> view = values.write<T>();
  const auto change_each = [all = view.data(), count = view.size()](auto change) {
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) all[i] = change(all[i]);
  };
  for (const double fill : fills_) {
    if (static_cast<T>(fill) == fill)
      change_each([mark = static_cast<T>(fill)](T x) { return x == mark ? T{NAN} : x; });
  }
  if (is_limited())
    change_each([least = least_, most = most_](T x) { return x < least || x > most ? T{NAN} : x; });
  if (is_scaled())
    change_each(
        [scale = scale_, offset = offset_](T x) { return static_cast<T>(x * scale + offset); });
  return values;
}

Tensor Packing::unpack(const std::string& origin, const Shape& shape,
                       const std::function<void(std::span<std::byte>)>& fill) const {
  const bool is_real = is_floating(dtype_);
  const Encoding* encoding =
      is_real && meant_->npy == uint64_as_real.npy ? &uint64_as_real : meant_;
  Tensor values = decode_elements(origin, {shape, encoding}, fill).to(dtype_);
  if (!is_real || !(has_fills() || is_scaled() || is_limited())) return values;
  return dtype_ == DType::float32 ? unpack_as<float>(std::move(values))
                                  : unpack_as<double>(std::move(values));
}

}  // namespace glia::io
