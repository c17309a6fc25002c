#include "commands.hpp"
#include "core/fail.hpp"
#include "io/text.hpp"
#include "job/sources.hpp"

#include <glia/context.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace glia::cli {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

Device device_named(const std::string& name, const dist::Communicator& ranks) {
  try {
    return dist::choose_device(name, ranks);
  } catch (const Error& error) {
    fail<InputError>("--device {}: {}", name, error.what());
  }
}

namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;
constexpr int max_threads = 4096;

void add_machine_options(CLI::App& command, std::string& device) {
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
            flag, [&mark](const std::string& text) { mark = job::parse_mark(text); }, help)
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

void add_train(CLI::App& app, TrainArguments& arguments, int& status) {
  CLI::App& command = *app.add_subcommand("train", "Train the model that a job file describes");
  command.add_option("job", arguments.job, "The job file")->required()->type_name("JOB.toml");
  command.add_option("--out", arguments.out, "Default: runs/<job name>")->type_name("DIR");
  command.add_option("--set", arguments.settings, "Change a setting, as in train.epochs=5")
      ->allow_extra_args(false)
      ->type_name("KEY=VALUE");
  command.add_flag("--resume", arguments.resume, "Go on from the checkpoint, if there is one");
  add_machine_options(command, arguments.device);
  command.callback([&] { status = run_train(arguments); });
}

void add_predict(CLI::App& app, PredictArguments& arguments) {
  CLI::App& command = *app.add_subcommand("predict", "Run a model on the samples in files");
  command.add_option("model", arguments.model, "The model file")->required()->type_name("FILE");
  command.add_option("input", arguments.inputs, "Tables or arrays")->required()->type_name("FILE");
  command.add_option("-o,--out", arguments.out, "Default: CSV on standard output")
      ->type_name("OUT.csv|.npy|.h5");
  add_machine_options(command, arguments.device);
  add_table_options(command, arguments.table);
  command.callback([&] { run_predict(arguments); });
}

void add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("inspect", "Describe a model, a checkpoint or a data file");
  command.add_option("file", arguments.file, "The file")->required()->type_name("FILE");
  command.add_flag("--json", arguments.json, "Print JSON");
  add_table_options(command, arguments.table);
  command.callback([&] { run_inspect(arguments); });
}

void add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("export", "Write a model as ONNX, with its normalisation");
  command.add_option("model", arguments.model, "The model file")->required()->type_name("FILE");
  command.add_option("-o,--out", arguments.out, "The file to write")
      ->required()
      ->type_name("OUT.onnx");
  command.add_option("--shape", arguments.shape, "Of one sample, if the model file lacks it")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,N");
  command.add_flag("--float64", arguments.float64,
                   "Take and give float64, whatever the weights are");
  command.callback([&] { run_export(arguments); });
}

void check_command(const std::string& name) {
  const std::vector<std::string> commands{"train", "predict", "inspect", "export"};
  if (name.starts_with('-') || std::ranges::count(commands, name) > 0) return;
  fail<InputError>("there is no command '{}'; {}", name, suggest(name, commands));
}

int run(int argc, char** argv) {
  CLI::App app("Trains neural networks, and runs them.", "glia");
  app.set_version_flag("--version", "glia " GLIA_VERSION);
  app.require_subcommand(1);
  TrainArguments train;
  PredictArguments predict;
  InspectArguments inspect;
  ExportArguments exported;
  int status = 0;
  add_train(app, train, status);
  add_predict(app, predict);
  add_inspect(app, inspect);
  add_export(app, exported);
  if (argc > 1) check_command(argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_bad_input;
  }
  return status;
}

int report(std::string_view message, int status) {
  std::fputs(fmt::format("glia: {}\n", io::printable(message, /*keep_lines=*/true)).c_str(),
             stderr);
  return status;
}

}  // namespace
}  // namespace glia::cli

int main(int argc, char** argv) {
  using namespace glia::cli;
  try {
    return run(argc, argv);
  } catch (const glia::InputError& error) {
    return report(error.what(), exit_bad_input);
  } catch (const std::bad_alloc&) {
    return report("out of memory", exit_failure);
  } catch (const std::exception& error) {
    return report(error.what(), exit_failure);
  }
}
