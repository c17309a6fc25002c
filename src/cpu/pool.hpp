#pragma once

namespace glia::cpu {

/// The size of this thread's next parallel region, of which `wanted` threads will work. The host
/// shares OpenMP's pool of threads, and libgomp ends those that a region leaves out, with their
/// `threadprivate` data. So a region is never smaller than the pool.
int region_size(int wanted);

}  // namespace glia::cpu
