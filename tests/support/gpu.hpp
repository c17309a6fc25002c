#pragma once

#include <glia/device.hpp>

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>

// For the tests that need a GPU, or the emulator in its place.
namespace glia::test {

constexpr Device gpu = Device::cuda();

/// One of the emulator's counts or settings. Null on a real GPU.
inline std::int64_t* emulated(const char* name) {
  void* const find = dlsym(RTLD_DEFAULT, "glia_emulator_number");
  return find != nullptr ? reinterpret_cast<std::int64_t* (*)(const char*)>(find)(name) : nullptr;
}

/// Each kernel takes a tenth of a second to compile, so tests try all variants only on request.
inline bool is_thorough() { return std::getenv("GLIA_TEST_THOROUGH") != nullptr; }

template <class Base = ::testing::Test>
class NeedsGpu : public Base {
 protected:
  void SetUp() override {
    if (cuda_device_count() == 0) GTEST_SKIP() << "there is no GPU";
  }
};

}  // namespace glia::test
