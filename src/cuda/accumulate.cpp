#include "cuda/primitives.hpp"

std::unique_ptr<glia::ir::Kernel> glia::cuda::prepare_accumulate(const KernelSpec&) { return {}; }
