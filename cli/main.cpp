#include "commands.hpp"

#include <glia/config.hpp>
#include <glia/error.hpp>

namespace glia::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;

void check_command(const std::string& name) {
  const std::vector<std::string> commands{"train", "sweep", "predict", "eval", "inspect", "export"};
  if (name.starts_with('-') || std::ranges::count(commands, name) > 0) return;
  Config{{"command", name}}["command"].choice(commands);
}

int run(int argc, char** argv) {
  CLI::App app("Trains neural networks, and runs them.", "glia");
  app.set_version_flag("--version", "glia " GLIA_VERSION);
  app.require_subcommand(1);
  int status = 0;
  add_train(app, status);
  add_sweep(app, status);
  add_predict(app);
  add_eval(app);
  add_inspect(app);
  add_export(app);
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
