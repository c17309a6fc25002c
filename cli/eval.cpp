#include "commands.hpp"

#include <glia/evaluation.hpp>
#include <glia/text.hpp>

#include <filesystem>

namespace glia::cli {
namespace {

struct EvalArguments {
  std::string model;
  std::vector<std::string> files;
  std::string device = "cpu";
  bool json = false, has_report = true;
  EvaluationOptions options;
};

/// In a run's folder, or beside a model's file.
std::string usual_report(std::filesystem::path model) {
  std::error_code error;
  return is_directory(model, error) ? model / "report.html"
                                    : model.replace_extension("report.html");
}

void run_eval(EvalArguments arguments) {
  EvaluationOptions& options = arguments.options;
  options.device = device_named(arguments.device);
  if (arguments.has_report && options.report.empty())
    options.report = usual_report(arguments.model);
  const Config result = evaluate_files(arguments.model, arguments.files, options);
  print_result(arguments.json ? to_json(result) + '\n' : format_evaluation(result));
  if (arguments.has_report) print_note("the report is " + options.report);
}

}  // namespace

void add_eval(CLI::App& app) {
  auto& arguments = arguments_of<EvalArguments>();
  EvaluationOptions& options = arguments.options;
  CLI::App& command = *app.add_subcommand("eval", "Score a model, and write a report");
  add_model(command, arguments.model);
  command.add_option("files", arguments.files, "With inputs and targets. Default: a part of a run")
      ->type_name("FILE");
  command.add_option("--part", options.part, "Default: test, or else validation")
      ->type_name("test|validation|training");
  command.add_option("--where", options.where, "Score only these samples")
      ->allow_extra_args(false)
      ->type_name("NAME=FROM..TO");
  command.add_option("--by", options.by, "Score each value of a dimension or a column apart")
      ->allow_extra_args(false)
      ->type_name("DIM");
  command.add_option("--weight", options.weight, "Default: as in training")
      ->type_name("NAME|cos(NAME)|none");
  command.add_option("--steps", options.steps, "Score forecasts of so many steps, by lead time")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->type_name("N");
  command.add_flag("--json", arguments.json, "Print JSON in place of tables");
  CLI::Option* report =
      command.add_option("--report", options.report, "Default: report.html in the run's folder")
          ->type_name("FILE.html");
  command.add_flag("!--no-report", arguments.has_report, "Write no report")->excludes(report);
  add_input_choices(command, options.arrays);
  add_machine_options(command, arguments.device);
  add_table_options(command, options.table);
  command.callback([&] { run_eval(arguments); });
}

}  // namespace glia::cli
