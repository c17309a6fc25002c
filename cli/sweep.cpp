#include "commands.hpp"

namespace glia::cli {

void add_sweep(CLI::App& /*app*/, int& /*status*/) {}

}  // namespace glia::cli
