#include "commands.hpp"

#include <glia/error.hpp>
#include <glia/model_file.hpp>
#include <glia/onnx.hpp>

namespace glia::cli {
namespace {

struct ExportArguments {
  std::string model, out;
  std::vector<std::int64_t> shape;
  OnnxModelOptions options;
};

void run_export(ExportArguments arguments) {
  if (!arguments.out.ends_with(".onnx")) {
    throw InputError(arguments.out + ": the name must end in .onnx");
  }
  arguments.options.shape = arguments.shape;
  export_onnx(load_model(arguments.model), arguments.out, arguments.options);
}

}  // namespace

void add_export(CLI::App& app) {
  auto& arguments = arguments_of<ExportArguments>();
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

}  // namespace glia::cli
