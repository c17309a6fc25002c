#include "commands.hpp"

#include <glia/context.hpp>
#include <glia/error.hpp>
#include <glia/text.hpp>

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace glia::cli {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
  }
}

void print_note(std::string_view message) {
  std::fputs(fmt::format("glia: {}\n", printable(message, /*keep_lines=*/true)).c_str(), stderr);
}

Device device_named(const std::string& name, const dist::Communicator& ranks) {
  try {
    return dist::choose_device(name, ranks);
  } catch (const Error& error) {
    throw InputError(fmt::format("--device {}: {}", name, error.what()));
  }
}

void add_model(CLI::App& command, std::string& model) {
  command.add_option("model", model, "A model file, or a run's folder")
      ->required()
      ->type_name("MODEL");
}

void add_input_choices(CLI::App& command, nn::Named<std::string>& arrays) {
  const auto choose = [&arrays](const std::vector<std::string>& choices) {
    for (const std::string& choice : choices) {
      const std::size_t mark = choice.find('=');
      if (mark == std::string::npos || mark + 1 == choice.size()) {
        throw InputError(fmt::format("--input {}: expected NAME=ARRAY", choice));
      }
      arrays.emplace_back(choice.substr(0, mark), choice.substr(mark + 1));
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--input", choose,
                                                     "Read an input from an array of another name")
      ->allow_extra_args(false)
      ->type_name("NAME=ARRAY");
}

void add_machine_options(CLI::App& command, std::string& device) {
  constexpr int max_threads = 4096;
  command.add_option_function<int>("--threads", set_thread_count, "Default: all available cores")
      ->check(CLI::Range(1, max_threads).description(""))
      ->type_name("N");
  command.add_option("--device", device, "Default: cpu")->type_name("cpu|cuda|cuda:N");
}

void add_table_options(CLI::App& command, TableOptions& table) {
  CLI::App& group = *command.add_option_group("Tables", "For a table that can be read two ways");
  const auto add_mark = [&](const char* flag, char& mark, const char* help) {
    group
        .add_option_function<std::string>(
            flag, [&mark](const std::string& text) { mark = parse_mark(text); }, help)
        ->type_name("CHAR");
  };
  add_mark("--separator", table.separator, "A character, or \"tab\"");
  add_mark("--decimal", table.decimal, "The decimal mark: . or ,");
  group.add_flag_function(
      "--header,!--no-header", [&table](std::int64_t count) { table.header = count > 0; },
      "Whether the first row names the columns");
  group.add_option("--skip-lines", table.skip_lines, "Lines to ignore, counted from 1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,N");
}

}  // namespace glia::cli
