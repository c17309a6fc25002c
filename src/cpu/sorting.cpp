#include "cpu/kernels.hpp"

std::unique_ptr<glia::ir::Kernel> glia::cpu::prepare_sort(const KernelSpec&) { return {}; }
