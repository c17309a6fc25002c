#include "commands.hpp"

#include <glia/context.hpp>
#include <glia/error.hpp>
#include <glia/inspect.hpp>
#include <glia/model_file.hpp>
#include <glia/onnx.hpp>
#include <glia/predict_files.hpp>
#include <glia/text.hpp>

#include <fmt/format.h>
#include <unistd.h>
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace glia::cli {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
  }
}

Device device_named(const std::string& name, const dist::Communicator& ranks) {
  try {
    return dist::choose_device(name, ranks);
  } catch (const Error& error) {
    throw InputError(fmt::format("--device {}: {}", name, error.what()));
  }
}

namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;
constexpr int max_threads = 4096;

/// Names and classes come from files, and may hold a terminal's commands.
void print_rows(std::string_view csv) {
  isatty(STDOUT_FILENO) != 0 ? print_result(printable(csv, /*keep_lines=*/true))
                             : print_result(csv);
}

struct PredictArguments {
  std::string model;
  std::vector<std::string> inputs, choices;
  std::string device = "cpu";
  PredictOptions options{.print = print_rows};
};

struct InspectArguments {
  std::string file;
  bool json = false;
  TableOptions table;
};

struct ExportArguments {
  std::string model, out;
  std::vector<std::int64_t> shape;
  OnnxModelOptions options;
};

void print_note(std::string_view message) {
  std::fputs(fmt::format("glia: {}\n", printable(message, /*keep_lines=*/true)).c_str(), stderr);
}

void run_predict(PredictArguments arguments) {
  for (const std::string& choice : arguments.choices) {
    const std::size_t mark = choice.find('=');
    if (mark == std::string::npos || mark + 1 == choice.size()) {
      throw InputError(fmt::format("--input {}: expected NAME=ARRAY", choice));
    }
    arguments.options.arrays.emplace_back(choice.substr(0, mark), choice.substr(mark + 1));
  }
  const Predictor predictor(arguments.model, device_named(arguments.device));
  const PredictReport report = predict_files(predictor, arguments.inputs, arguments.options);
  for (const std::string& line : report.guesses) print_note(line);
  const auto note = [&](std::int64_t count, const char* what) {
    if (count > 0) print_note(fmt::format("{} of {} samples {}", count, report.samples, what));
  };
  note(report.incomplete, "lack an input, so their predictions are missing");
  note(report.out_of_range, "lie outside the ranges of the training data");
}

void run_inspect(const InspectArguments& arguments) {
  const Config report = inspect_file(arguments.file, arguments.table);
  if (report.contains("guesses")) print_note(report.get<std::string>("guesses"));
  print_result(arguments.json ? to_json(report) + '\n' : format_inspection(report));
}

void run_export(ExportArguments arguments) {
  if (!arguments.out.ends_with(".onnx")) {
    throw InputError(arguments.out + ": the name must end in .onnx");
  }
  arguments.options.shape = arguments.shape;
  export_onnx(load_model(arguments.model), arguments.out, arguments.options);
}

void add_model(CLI::App& command, std::string& model) {
  command.add_option("model", model, "A model file, or a run's folder")
      ->required()
      ->type_name("MODEL");
}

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
  add_model(command, arguments.model);
  command.add_option("files", arguments.inputs, "Tables or arrays")->required()->type_name("FILE");
  command.add_option("-o,--out", arguments.options.out, "Default: CSV on standard output")
      ->type_name("OUT.csv|.npy|.h5");
  command.add_option("--input", arguments.choices, "Read an input from an array of another name")
      ->allow_extra_args(false)
      ->type_name("NAME=ARRAY");
  add_machine_options(command, arguments.device);
  add_table_options(command, arguments.options.table);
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
  add_model(command, arguments.model);
  command.add_option("-o,--out", arguments.out, "The file to write")
      ->required()
      ->type_name("OUT.onnx");
  command.add_option("--shape", arguments.shape, "Of one sample, if the model file lacks it")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,N");
  command.add_flag("--float64", arguments.options.float64,
                   "Take and give float64, whatever the weights are");
  command.add_flag("--by-field", arguments.options.by_field,
                   "Give each variable an input or an output of its own");
  command.callback([&] { run_export(arguments); });
}

void check_command(const std::string& name) {
  const std::vector<std::string> commands{"train", "predict", "inspect", "export"};
  if (name.starts_with('-') || std::ranges::count(commands, name) > 0) return;
  Config{{"command", name}}["command"].choice(commands);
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
  print_note(message);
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
