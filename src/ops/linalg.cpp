#include "ir/primitive.hpp"

glia::ir::Primitive glia::ir::describe_factor() { return {}; }
glia::ir::Primitive glia::ir::describe_solve() { return {}; }
