#pragma once

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

namespace glia::test {

using Names = std::vector<std::string>;

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

inline ::testing::AssertionResult has(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

/// The variable is for tests that were built on another machine.
inline const char* program() {
  const char* const moved = std::getenv("GLIA_COMMAND");
  return moved != nullptr ? moved : GLIA_COMMAND;
}

/// Runs the real program in a folder that holds job.toml and data.csv, in which
/// pressure = 1000 + 50 a - 20 b and the kind depends on a.
class Command : public ::testing::Test {
 protected:
  Command() {
    std::string table = "a,b,pressure,kind\n";
    for (int i = 0; i < 60; ++i) {
      const int a = i % 10;
      const int b = i / 10;
      table += fmt::format("{},{},{},{}\n", a, b, 1000 + 50 * a - 20 * b,
                           a < 5 ? "=low" : "\"high, \"\"é\"\"\"");
    }
    scratch.write("data.csv", table);
    scratch.write("job.toml", R"(
        [data]
        file = "data.csv"
        inputs = ["a", "b"]
        targets = ["pressure"]
        [validation]
        fraction = 0.2
        [model]
        layers = [{ type = "linear", out = 1 }]
        [train]
        optimizer = "sgd"
        lr = 0.2
        batch = 16
        epochs = 20)");
  }

  Outcome glia(const std::string& arguments, const std::string& before = "") const {
    const int status = std::system(fmt::format("cd '{}' && {} '{}' {} >.out 2>.err", scratch.path(),
                                               before, program(), arguments)
                                       .c_str());
    return {WEXITSTATUS(status), contents(scratch.path(".out")), contents(scratch.path(".err"))};
  }

  std::string output_of(const std::string& arguments) const {
    const Outcome outcome = glia(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  Table table_from(const std::string& arguments) const {
    return read_table(scratch.write("output.csv", output_of(arguments)));
  }

  ::testing::AssertionResult refused(const std::string& arguments, const std::string& part) const {
    const Outcome outcome = glia(arguments);
    if (outcome.status == 2 && outcome.out.empty()) return has(outcome.err, part);
    return ::testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.err;
  }

  /// Starts the command, and returns its process.
  pid_t start(const std::string& arguments, const std::string& errors = ".err") const {
    const std::string line = fmt::format("cd '{}' && TERM=xterm exec '{}' {} >.out 2>'{}'",
                                         scratch.path(), program(), arguments, errors);
    const pid_t process = fork();
    if (process > 0) return process;
    // The tests may have been started with it ignored.
    std::signal(SIGINT, SIG_DFL);
    _exit(execl("/bin/sh", "sh", "-c", line.c_str(), nullptr));
  }

  /// The first progress bar that a long run draws on a terminal of this width.
  std::string first_bar(unsigned short columns) const {
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    const winsize size{.ws_row = 24, .ws_col = columns};
    if (unlockpt(terminal) != 0 || ioctl(terminal, TIOCSWINSZ, &size) != 0) return "no terminal";
    const pid_t run = start(fmt::format("train job.toml --out {} --set train.epochs=1e6", columns),
                            ptsname(terminal));
    std::string shown;
    char byte = 0;
    while (run > 0 && read(terminal, &byte, 1) == 1 && byte != '\x1b') {
      shown += byte;
    }
    if (run > 0 && kill(run, SIGKILL) == 0) waitpid(run, nullptr, 0);
    close(terminal);
    return shown.substr(shown.rfind('\r') + 1);
  }

  Table metrics(const std::string& run = "runs/job") const {
    return read_table(scratch.path(run + "/metrics.csv"));
  }

  const std::string model = "runs/job/model.safetensors";
  const std::string as_classifier =
      " --set data.targets=kind --set train.lr=2 --set train.epochs=100";
  Scratch scratch;
};

}  // namespace glia::test
