#include "evaluation/picture.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <new>

namespace glia::evaluation {
namespace {

/// More would not show, and would only make the file larger.
constexpr int shades = 63;
using ColourStops = std::array<std::array<double, 3>, 5>;
/// From light to dark, so that it also reads in grey.
constexpr ColourStops rising_colours{
    {{253, 246, 200}, {150, 212, 160}, {48, 160, 176}, {36, 92, 160}, {34, 24, 84}}};
constexpr ColourStops signed_colours{
    {{20, 64, 140}, {104, 168, 212}, {250, 250, 250}, {240, 144, 104}, {150, 20, 36}}};

std::string big_endian(std::size_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16),
          static_cast<char>(number >> 8), static_cast<char>(number)};
}

const Bytef* zlib_bytes(const std::string& text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

std::string png_chunk(const char* type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(crc32(0, zlib_bytes(body), body.size()));
}

std::string base64(const std::string& bytes) {
  constexpr const char* digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - i);
    unsigned group = 0;
    for (std::size_t k = 0; k < count; ++k) group |= zlib_bytes(bytes)[i + k] << (16 - 8 * k);
    for (std::size_t k = 0; k < 4; ++k)
      text += k <= count ? digits[(group >> (18 - 6 * k)) & 63] : '=';
  }
  return text;
}

/// A PNG image as a URI. Each pixel is a shade from 1, or 0 for grey.
std::string image_of(const std::string& pixels, std::size_t width, const ColourStops& stops) {
  std::string palette(3, '\xc8'), lines;
  for (int shade = 0; shade < shades; ++shade) {
    const double along = (stops.size() - 1.0) * shade / (shades - 1);
    const std::size_t stop = std::min(static_cast<std::size_t>(along), stops.size() - 2);
    for (int part = 0; part < 3; ++part) {
      const double mixed = std::lerp(stops[stop][part], stops[stop + 1][part], along - stop);
      palette += static_cast<char>(std::lround(mixed));
    }
  }
  for (std::size_t i = 0; i < pixels.size(); i += width) lines += '\0' + pixels.substr(i, width);
  uLongf size = compressBound(lines.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, zlib_bytes(lines), lines.size()) !=
      Z_OK)
    throw std::bad_alloc();
  packed.resize(size);
  const std::string eight_bits_with_palette("\x08\x03\0\0\0", 5);
  const std::string header =
      big_endian(width) + big_endian(pixels.size() / width) + eight_bits_with_palette;
  return "data:image/png;base64," +
         base64("\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png_chunk("PLTE", palette) +
                png_chunk("IDAT", packed) + png_chunk("IEND", ""));
}

}  // namespace

job::Picture paint(const std::vector<double>& values, std::size_t width, bool are_signed) {
  const auto is_shown = [](double value) { return std::abs(value) < 1e300; };
  double low = INFINITY, high = -low;
  for (const double value : values) {
    if (!is_shown(value)) continue;
    low = std::min(low, are_signed ? -std::abs(value) : value);
    high = std::max(high, are_signed ? std::abs(value) : value);
  }
  if (low > high) low = high = 0;
  if (high - low <= 2e-7 * std::abs(high)) {
    const double margin = high == 0 ? 1 : std::abs(high) / 10;
    low -= margin;
    high += margin;
  }
  std::string pixels, bar;
  for (const double value : values) {
    const double shade = std::min<double>(shades, 1 + (value - low) / (high - low) * shades);
    pixels += static_cast<char>(is_shown(value) ? shade : 0);
  }
  for (char shade = shades; shade > 0; --shade) bar += shade;
  const ColourStops& stops = are_signed ? signed_colours : rising_colours;
  return {.image = image_of(pixels, width, stops),
          .bar = image_of(bar, 1, stops),
          .low = low,
          .high = high};
}

}  // namespace glia::evaluation
