#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Charts as SVG, which stands alone or inside an HTML page.
namespace glia::job {

/// `text` as XML and HTML show it, in an element or in a quoted attribute.
std::string escaped(std::string_view text);

struct ChartAxis {
  std::string title = {};
  /// Whether it counts something, and so has ticks only at whole numbers.
  bool is_whole = false;
  /// It is then logarithmic if the values span more than a decade.
  bool may_be_logarithmic = false;
  bool is_reversed = false;
  /// In place of round numbers.
  std::vector<std::pair<double, std::string>> ticks = {};
};

struct Series {
  enum class Style : std::uint8_t { line, dashed, cloud };

  /// Empty for one that the legend leaves out.
  std::string label;
  /// A point that is not finite leaves a gap.
  std::vector<double> x, y;
  Style style = Style::line;
};

/// An image that fills the chart, and one for its colour bar. Each is the value of an `href`.
struct Picture {
  std::string image, bar;
  double left, right, bottom, top;
  /// What the ends of the bar stand for.
  double low, high;
  std::string units;
};

struct Chart {
  std::string title = {};
  ChartAxis x = {}, y = {};
  std::vector<Series> series = {};
  std::optional<Picture> picture = {};
  /// Gives both axes one range, and draws the line on which they are equal.
  bool has_diagonal = false;
  double width = 440, height = 340;
};

std::string to_svg(const Chart& chart);

}  // namespace glia::job
