#include "cpu/kernels.hpp"

std::unique_ptr<glia::ir::Kernel> glia::cpu::prepare_factor(const KernelSpec&) { return {}; }
std::unique_ptr<glia::ir::Kernel> glia::cpu::prepare_solve(const KernelSpec&) { return {}; }
