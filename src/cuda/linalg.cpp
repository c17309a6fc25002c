#include "cuda/primitives.hpp"

std::unique_ptr<glia::ir::Kernel> glia::cuda::prepare_factor(const KernelSpec&) { return {}; }
std::unique_ptr<glia::ir::Kernel> glia::cuda::prepare_solve(const KernelSpec&) { return {}; }
