#include "commands.hpp"

namespace glia::cli {

void add_eval(CLI::App& /*app*/) {}

}  // namespace glia::cli
