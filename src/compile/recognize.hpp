#pragma once

#include "compile/graph.hpp"

namespace glia::ir {

/// Puts a fused primitive in place of the steps that spell it out, as imported graphs and users'
/// own layers do: GELU, SiLU, layer norm and attention. A product reads bfloat16 weights itself.
/// Steps whose results are needed elsewhere, as in a backward pass, stay as they are.
void recognize(Graph& graph);

}  // namespace glia::ir
