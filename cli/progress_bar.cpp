#include "progress_bar.hpp"

#include <glia/text.hpp>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>

namespace glia::cli {
namespace {

constexpr std::chrono::milliseconds redraw_interval(100);
/// A log hears of an epoch that takes long this often.
constexpr std::chrono::seconds log_interval(30);
constexpr int widest_bar = 30;
constexpr int narrowest_bar = 5;

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_time(double seconds) {
  const long whole = std::lround(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

struct Status {
  std::string epoch;
  double done;
  std::string loss;
  double samples_per_second;
  std::string time_left;

  std::string figures() const {
    return fmt::format("{:3}%  {}  {:.0f} samples/s  {}", static_cast<int>(100 * done), loss,
                       samples_per_second, time_left);
  }
  std::string in_full() const { return epoch + ' ' + figures(); }
};

/// Never as wide as the terminal, since a line that wraps cannot be redrawn. Whole figures give
/// way, because one that is cut short would read as another number.
std::string fit_terminal(const Status& status) {
  const int columns = terminal_width() - 1;
  const int width = std::min<int>(widest_bar, columns - std::ssize(status.in_full() + " []"));
  if (width >= narrowest_bar) {
    const std::string filled(static_cast<std::size_t>(status.done * width), '#');
    return fmt::format("{} [{:-<{}}] {}", status.epoch, filled, width, status.figures());
  }
  const std::string brief =
      fmt::format("{}  {:.0f}/s  {}", status.loss, status.samples_per_second, status.time_left);
  for (const std::string& line : {status.in_full(), status.epoch + "  " + brief, brief,
                                  status.loss + "  " + status.time_left, status.time_left}) {
    if (std::ssize(line) <= columns) return line;
  }
  return {};
}

void write(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(stderr_is_terminal()) {}

void ProgressBar::start(const Progress& progress) {
  start_ = Clock::now();
  first_step_ = progress.step;
  shown_steps_ = progress.history.batch_losses.size();
}

void ProgressBar::update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (now - last_shown_ < (is_terminal_ ? redraw_interval : log_interval)) return;
  last_shown_ = now;

  const auto recent = std::span(progress.history.batch_losses).subspan(shown_steps_);
  shown_steps_ += recent.size();
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const double done = static_cast<double>(progress.step) / progress.length.total_steps;
  const double steps_left = progress.length.total_steps - progress.step;
  const double loss = std::accumulate(recent.begin(), recent.end(), 0.0) / recent.size();
  const Status status{
      .epoch = fmt::format("epoch {}/{}", progress.epoch, progress.total_epochs()),
      .done = done,
      .loss = fmt::format("loss {:#.4g}", loss),
      .samples_per_second = progress.history.timing.samples / seconds,
      .time_left = clock_time(seconds * steps_left / (progress.step - first_step_)) + " left"};
  if (!is_terminal_) return print(status.in_full());
  bar_ = fit_terminal(status);
  write('\r' + bar_ + "\x1b[K");
}

void ProgressBar::print(const std::string& line) {
  write((bar_.empty() ? "" : "\r\x1b[K") + printable(line) + '\n' + bar_);
  if (!is_terminal_) last_shown_ = Clock::now();
}

ProgressBar::~ProgressBar() {
  if (!bar_.empty()) write("\r\x1b[K");
}

}  // namespace glia::cli
