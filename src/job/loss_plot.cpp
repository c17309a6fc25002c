#include "job/loss_plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace glia::job {
namespace {

constexpr double width = 720;
constexpr double height = 440;
constexpr double left = 84;
constexpr double right = width - 28;
constexpr double top = 44;
constexpr double bottom = height - 56;
constexpr double wanted_ticks = 6;
/// With more epochs than this, dots would hide the line.
constexpr std::size_t max_dotted_epochs = 40;
/// Distinct to colour-blind readers too.
constexpr const char* colours[] = {"#0072b2", "#d55e00"};

/// The least of 1, 2 and 5 times a power of ten that covers `span` in few ticks.
double tick_step(double span) {
  const double least = span / wanted_ticks;
  const double decade = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade >= least) return factor * decade;
  }
  return 10 * decade;
}

/// Maps values to pixels. The ends of a logarithmic axis are exponents.
struct Axis {
  double position(double value) const {
    const double along = logarithmic ? std::log10(value) : value;
    return start + (along - low) / (high - low) * (end - start);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    const double slack = 1e-6;
    for (long i = std::lround(std::ceil(low / step - slack)); i <= high / step + slack; ++i) {
      values.push_back(logarithmic ? std::pow(10, i * step) : i * step);
    }
    return values;
  }

  double low;
  double high;
  double step;
  double start;
  double end;
  bool logarithmic = false;
};

Axis epoch_axis(std::size_t epochs) {
  const double last = std::max<std::size_t>(epochs, 2);
  return {1, last, std::max(1.0, tick_step(last - 1)), left, right};
}

Axis loss_axis(const std::vector<Curve>& curves) {
  double low = INFINITY;
  double high = -low;
  for (const Curve& curve : curves) {
    low = std::min(low, std::ranges::min(curve.losses));
    high = std::max(high, std::ranges::max(curve.losses));
  }
  const bool logarithmic = low > 0 && high > 10 * low;
  if (logarithmic) {
    low = std::log10(low);
    high = std::log10(high);
  } else if (high - low <= 1e-4 * std::abs(high)) {
    const double margin = high == 0 ? 1 : std::abs(high) / 10;
    low -= margin;
    high += margin;
  }
  const double step = std::max(tick_step(high - low), logarithmic ? 1.0 : 0.0);
  return {
      std::floor(low / step) * step, std::ceil(high / step) * step, step, bottom, top, logarithmic};
}

std::string line(double x1, double y1, double x2, double y2, const char* colour, int stroke = 1) {
  return fmt::format(
      R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" stroke="{}" stroke-width="{}"/>)"
      "\n",
      x1, y1, x2, y2, colour, stroke);
}

std::string text(double x, double y, const char* anchor, const std::string& words, int angle = 0) {
  return fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}">{}</text>)svg"
      "\n",
      x, y, angle, anchor, words);
}

std::string draw_axes(const Axis& epochs, const Axis& losses, const std::string& loss_name) {
  std::string svg;
  for (const double loss : losses.ticks()) {
    const double y = losses.position(loss);
    svg +=
        line(left, y, right, y, "#ddd") + text(left - 8, y + 4, "end", fmt::format("{:g}", loss));
  }
  for (const double epoch : epochs.ticks()) {
    const double x = epochs.position(epoch);
    svg += line(x, bottom, x, bottom + 5, "#444") +
           text(x, bottom + 20, "middle", fmt::format("{:.0f}", epoch));
  }
  return svg + line(left, top, left, bottom, "#444") + line(left, bottom, right, bottom, "#444") +
         text((left + right) / 2, height - 14, "middle", "epoch") +
         text(20, (top + bottom) / 2, "middle", fmt::format("loss ({})", loss_name), -90);
}

std::string draw_curve(const Curve& curve, const Axis& epochs, const Axis& losses,
                       const char* colour) {
  std::string points;
  std::string dots;
  for (std::size_t i = 0; i < curve.losses.size(); ++i) {
    const double x = epochs.position(i + 1);
    const double y = losses.position(curve.losses[i]);
    points += fmt::format("{:.1f},{:.1f} ", x, y);
    if (curve.losses.size() > max_dotted_epochs) continue;
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)", x, y, colour);
  }
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>{})"
                     "\n",
                     points, colour, dots);
}

}  // namespace

std::string plot_losses(const std::vector<Curve>& curves, const std::string& loss_name) {
  const Axis epochs = epoch_axis(curves[0].losses.size());
  const Axis losses = loss_axis(curves);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="13">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="white"/>)"
      "\n",
      width, height);
  svg += draw_axes(epochs, losses, loss_name);
  for (std::size_t i = 0; i < curves.size(); ++i) {
    constexpr double legend_entry = 110;
    const double x = right - legend_entry * (curves.size() - i);
    svg += draw_curve(curves[i], epochs, losses, colours[i]) +
           line(x, top - 22, x + 24, top - 22, colours[i], 3) +
           text(x + 30, top - 18, "start", curves[i].label);
  }
  return svg + "</svg>\n";
}

}  // namespace glia::job
