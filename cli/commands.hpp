#pragma once

#include <glia/dist/grid.hpp>
#include <glia/files.hpp>
#include <glia/nn/module.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <string>

// Each command prints its results on standard output, and throws on failure.
namespace glia::cli {

/// EX_TEMPFAIL, which asks for another try after a signal.
constexpr int exit_interrupted = 75;

void add_train(CLI::App& app, int& status);
void add_sweep(CLI::App& app, int& status);
void add_predict(CLI::App& app);
void add_eval(CLI::App& app);
void add_inspect(CLI::App& app);
void add_export(CLI::App& app);

/// Where the parser leaves a command's arguments.
template <class Arguments>
Arguments& arguments_of() {
  static Arguments arguments;
  return arguments;
}

void add_model(CLI::App& command, std::string& model);
void add_input_choices(CLI::App& command, nn::Named<std::string>& arrays);
void add_machine_options(CLI::App& command, std::string& device);
void add_table_options(CLI::App& command, TableOptions& table);

/// For the value of `--device`.
Device device_named(const std::string& name, const dist::Communicator& ranks = {});

/// Throws if standard output cannot take the text.
void print_result(std::string_view text);
/// On standard error.
void print_note(std::string_view message);

}  // namespace glia::cli
