#pragma once

#include <glia/memory.hpp>

#include <sys/resource.h>

// Each holds for the process while it lives.
namespace glia::test {

struct Budget {
  explicit Budget(const memory::Options& options) {
    memory::configure(options);
    memory::reset_peaks();
  }
  ~Budget() { memory::configure({}); }
};

/// Stands in for a full disk.
struct FileSizeLimit {
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &original);
    const rlimit small{bytes, original.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &original); }

  rlimit original{};
};

}  // namespace glia::test
