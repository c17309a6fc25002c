#include "job/chart.hpp"

#include <glia/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace glia::job {
namespace {

/// Distinct to colour-blind readers too.
constexpr const char* series_colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7"};
constexpr const char *ink = "#444", *faint_ink = "#e4e7eb", *dashes = R"( stroke-dasharray="5 4")";
constexpr double letter_width = 7;

struct ValueRange {
  void take(double value) {
    // Beyond this, the range's own length could overflow.
    if (!(std::abs(value) < 1e300)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double low = INFINITY, high = -INFINITY;
};

/// The least of 1, 2 and 5 times a power of ten that covers `span` in few ticks.
double tick_step(double span) {
  const double least = span / 6;
  const double decade = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade >= least) return factor * decade;
  }
  return 10 * decade;
}

/// Maps values to pixels. The ends of a logarithmic scale are exponents.
struct PixelScale {
  /// Unless it `is_tight`, it ends at ticks.
  PixelScale(const ChartAxis& axis, ValueRange range, bool is_tight)
      : low(range.low), high(range.high), ticks(axis.ticks) {
    if (low > high) low = high = 0;
    logarithmic = axis.may_be_logarithmic && low > 0 && high > 10 * low;
    if (logarithmic) {
      low = std::log10(low);
      high = std::log10(high);
    } else if (axis.is_whole) {
      high = std::max(high, low + 1);
    } else if (high - low <= std::max(1e-7 * std::abs(high), 1e-300)) {
      const double margin = std::abs(high) < 1e-290 ? 1 : std::abs(high) / 10;
      low -= margin;
      high += margin;
    }
    const double step = std::max(tick_step(high - low), logarithmic || axis.is_whole ? 1.0 : 0.0);
    if (!is_tight) {
      low = std::floor(low / step) * step;
      high = std::ceil(high / step) * step;
    }
    const double slack = 1e-6;
    for (long i = std::lround(std::ceil(low / step - slack));
         axis.ticks.empty() && i <= high / step + slack; ++i) {
      const double value = logarithmic ? std::pow(10, i * step) : i * step;
      ticks.emplace_back(value, fmt::format("{:.8g}", value));
    }
  }

  double position(double value) const {
    const double along = logarithmic ? std::log10(value) : value;
    return start + (along - low) / (high - low) * (end - start);
  }
  double label_width() const {
    std::size_t letters = 2;
    for (const auto& tick : ticks) letters = std::max(letters, tick.second.size());
    return letter_width * std::min<std::size_t>(letters, 20);
  }

  double low, high;
  std::vector<std::pair<double, std::string>> ticks;
  bool logarithmic = false;
  double start = 0, end = 0;
};

std::string svg_line(double x1, double y1, double x2, double y2, const char* colour,
                     std::string_view attributes = "") {
  return fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" stroke="{}"{}/>)"
                     "\n",
                     x1, y1, x2, y2, colour, attributes);
}

std::string svg_text(double x, double y, const char* anchor, std::string_view words, int angle = 0,
                     std::string_view attributes = "") {
  return fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}"{}>{}</text>)svg"
      "\n",
      x, y, angle, anchor, attributes, escaped(words));
}

std::string svg_image(const std::string& href, double x, double y, double width, double height) {
  const std::string box =
      fmt::format(R"(x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")", x, y, width, height);
  return fmt::format(
      R"(<image {0} preserveAspectRatio="none" style="image-rendering:pixelated" href="{1}"/>)"
      R"(<rect {0} fill="none" stroke="{2}"/>)"
      "\n",
      box, href, ink);
}

/// Of a line that has more points than pixels, the lowest and the highest of each stretch, and
/// all gaps.
std::vector<std::size_t> points_to_draw(const Series& series) {
  constexpr std::size_t stretches = 800;
  const std::vector<double>& y = series.y;
  std::vector<std::size_t> points;
  if (series.style == Series::Style::cloud || y.size() <= 2 * stretches) {
    points.resize(y.size());
    std::iota(points.begin(), points.end(), 0);
    return points;
  }
  const std::ptrdiff_t length = (y.size() - 1) / stretches + 1;
  for (auto end = y.begin(); end != y.end();) {
    const auto first = end;
    end = std::find_if(first, first + std::min(length, y.end() - first),
                       [](double value) { return !std::isfinite(value); });
    if (end == first) ++end;
    const auto [least, most] = std::minmax_element(first, end);
    points.push_back(std::min(least, most) - y.begin());
    points.push_back(std::max(least, most) - y.begin());
  }
  return points;
}

std::string draw_series(const Series& series, const PixelScale& x, const PixelScale& y,
                        const char* colour) {
  constexpr std::size_t most_dotted_points = 40;
  const bool is_cloud = series.style == Series::Style::cloud;
  std::string path, dots;
  bool goes_on = false;
  for (const std::size_t i : points_to_draw(series)) {
    const double across = x.position(series.x[i]), down = y.position(series.y[i]);
    const bool is_joined = std::exchange(goes_on, std::isfinite(across + down)) && !is_cloud;
    if (!goes_on) continue;
    path += fmt::format("{}{:.1f} {:.1f}{}", is_joined ? 'L' : 'M', across, down,
                        is_joined ? "" : "h0");
    const bool is_dotted =
        series.style == Series::Style::line && series.y.size() <= most_dotted_points;
    const bool is_lone =
        !is_cloud && !is_joined && (i + 1 == series.y.size() || !std::isfinite(series.y[i + 1]));
    if (!is_dotted && !is_lone) continue;
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"/>)", across, down,
                        is_dotted ? 2.6 : 1.6);
  }
  const char* const look = is_cloud ? R"(stroke-width="3" stroke-opacity="0.55")"
                                    : R"(stroke-width="1.6" stroke-linejoin="round")";
  return fmt::format(
      R"(<g fill="{0}"><path d="{1}" fill="none" stroke="{0}" stroke-linecap="round" {2}{3}/>{4}</g>)"
      "\n",
      colour, path, look, series.style == Series::Style::dashed ? dashes : "", dots);
}

class ChartDrawing {
 public:
  ChartDrawing(const Chart& chart, ValueRange across, ValueRange up)
      : chart_(chart),
        x_(chart.x, across, chart.picture || chart.x.is_whole || !chart.x.ticks.empty()),
        y_(chart.y, up, chart.picture || chart.y.is_whole || !chart.y.ticks.empty()),
        left_(std::max(y_.label_width() + 38, x_.label_width() / 2)),
        right_(chart.width - std::max(20.0, x_.label_width() / 2)),
        bottom_(chart.height - 50) {
    if (chart.picture) {
      bar_.emplace(ChartAxis(), ValueRange{chart.picture->low, chart.picture->high}, true);
      right_ = chart.width - bar_->label_width() - 54;
      std::tie(bar_->start, bar_->end) = std::pair(bottom_, top_);
    }
    std::tie(x_.start, x_.end) = std::pair(left_, right_);
    std::tie(y_.start, y_.end) =
        chart.y.is_reversed ? std::pair(top_, bottom_) : std::pair(bottom_, top_);
  }

  std::string svg() const {
    std::string svg = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="sans-serif" font-size="12" fill="#222">)"
        "\n"
        R"(<rect width="{0}" height="{1}" fill="white"/>)"
        "\n",
        chart_.width, chart_.height);
    svg += svg_text(12, 20, "start", chart_.title, 0, R"( font-size="14" font-weight="bold")");
    svg += axes() + picture();
    for (std::size_t i = 0; i < chart_.series.size(); ++i)
      svg += draw_series(chart_.series[i], x_, y_, colour(i));
    if (chart_.has_diagonal) svg += svg_line(left_, bottom_, right_, top_, ink, dashes);
    return svg + legend() + "</svg>\n";
  }

 private:
  static const char* colour(std::size_t i) { return series_colours[i % std::size(series_colours)]; }

  std::string axes() const {
    std::string svg;
    for (const auto& [value, label] : y_.ticks) {
      const double y = y_.position(value);
      svg += svg_line(left_, y, right_, y, faint_ink) + svg_line(left_ - 4, y, left_, y, ink) +
             svg_text(left_ - 8, y + 4, "end", label);
    }
    double last_label = -INFINITY;
    for (const auto& [value, label] : x_.ticks) {
      const double x = x_.position(value);
      svg += svg_line(x, bottom_, x, bottom_ + 4, ink);
      if (x - last_label < x_.label_width() + 4) continue;
      svg += svg_text(last_label = x, bottom_ + 18, "middle", label);
    }
    return svg + svg_line(left_, top_, left_, bottom_, ink) +
           svg_line(left_, bottom_, right_, bottom_, ink) +
           svg_text((left_ + right_) / 2, chart_.height - 12, "middle", chart_.x.title) +
           svg_text(20, (top_ + bottom_) / 2, "middle", chart_.y.title, -90);
  }

  std::string picture() const {
    if (!chart_.picture || !bar_) return "";
    const double x = right_ + 12, thickness = 12, height = bottom_ - top_;
    std::string svg = svg_image(chart_.picture->image, left_, top_, right_ - left_, height) +
                      svg_image(chart_.picture->bar, x, top_, thickness, height);
    for (const auto& [value, label] : bar_->ticks) {
      const double y = bar_->position(value);
      svg += svg_line(x + thickness, y, x + thickness + 3, y, ink) +
             svg_text(x + thickness + 6, y + 4, "start", label);
    }
    return svg +
           svg_text(chart_.width - 8, top_ + height / 2, "middle", chart_.picture->units, -90);
  }

  std::string legend() const {
    std::string svg;
    double x = right_;
    for (std::size_t i = chart_.series.size(); i-- > 0;) {
      const Series& series = chart_.series[i];
      if (series.label.empty()) continue;
      x -= letter_width * series.label.size() + 42;
      const std::string look = fmt::format(R"( stroke-width="2.5"{})",
                                           series.style == Series::Style::dashed ? dashes : "");
      svg += svg_line(x + 8, top_ - 12, x + 30, top_ - 12, colour(i), look) +
             svg_text(x + 35, top_ - 8, "start", series.label);
    }
    return svg;
  }

  const Chart& chart_;
  PixelScale x_, y_;
  std::optional<PixelScale> bar_;
  double left_, right_, bottom_, top_ = 50;
};

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string to_svg(const Chart& chart) {
  ValueRange across, up;
  for (const Series& series : chart.series) {
    for (const double x : series.x) across.take(x);
    for (const double y : series.y) up.take(y);
  }
  if (chart.has_diagonal)
    across = up = {std::min(across.low, up.low), std::max(across.high, up.high)};
  if (const std::optional<Picture>& picture = chart.picture) {
    across = {picture->left, picture->right};
    up = {picture->bottom, picture->top};
  }
  return ChartDrawing(chart, across, up).svg();
}

}  // namespace glia::job
