#include "commands.hpp"

#include <glia/inspect.hpp>
#include <glia/text.hpp>

namespace glia::cli {
namespace {

struct InspectArguments {
  std::string file;
  bool json = false;
  TableOptions table;
};

void run_inspect(const InspectArguments& arguments) {
  const Config report = inspect_file(arguments.file, arguments.table);
  if (report.contains("guesses")) print_note(report.get<std::string>("guesses"));
  print_result(arguments.json ? to_json(report) + '\n' : format_inspection(report));
}

}  // namespace

void add_inspect(CLI::App& app) {
  auto& arguments = arguments_of<InspectArguments>();
  CLI::App& command =
      *app.add_subcommand("inspect", "Describe a model, a checkpoint or a data file");
  command.add_option("file", arguments.file, "The file")->required()->type_name("FILE");
  command.add_flag("--json", arguments.json, "Print JSON");
  add_table_options(command, arguments.table);
  command.callback([&] { run_inspect(arguments); });
}

}  // namespace glia::cli
