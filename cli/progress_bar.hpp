#pragma once

#include <glia/train.hpp>

#include <chrono>
#include <string>

namespace glia::cli {

/// Shows how training goes on standard error: a bar on a terminal, and plain lines in a log.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void start(const Progress& progress);
  void update(const Progress& progress);
  /// Prints a line that stays, above the bar.
  void print(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;

  bool is_terminal_;
  /// What the terminal's last line shows.
  std::string bar_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
  std::int64_t first_step_ = 0;
  std::size_t shown_steps_ = 0;
};

}  // namespace glia::cli
