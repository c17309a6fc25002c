#include "ir/primitive.hpp"

glia::ir::Primitive glia::ir::describe_fourier() { return {}; }
