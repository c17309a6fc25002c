#include "cuda/emulator/emulator.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <map>

namespace emulator {
namespace {

/// The sizes, by the host's address.
std::map<std::uint64_t, std::size_t>& allocations() {
  static auto* const all = new std::map<std::uint64_t, std::size_t>;
  return *all;
}

/// No address with these bits is valid on the host. An MPI library must be able to read them.
std::uint64_t tag() {
  static const std::uint64_t bits = number("UNIFIED") != 0 ? 0 : std::uint64_t{0xcda} << 48;
  return bits;
}

std::size_t rounded(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// An allocation is aligned as CUDA's are, and ends as close as it can to a page that is barred.
struct Pages {
  explicit Pages(std::size_t bytes)
      : usable(rounded(bytes, page)), lead(usable - rounded(bytes, 256)) {}

  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t usable, lead;
};

}  // namespace

std::byte* allocate(std::size_t bytes) {
  require(bytes > 0, "an allocation is not empty");
  if (number("USED") + bytes > number("MEMORY", 2LL << 30)) return nullptr;
  number("USED") += bytes;
  const Pages pages(bytes);
  void* const start =
      mmap(nullptr, pages.usable + pages.page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mprotect(start, pages.usable, PROT_READ | PROT_WRITE) == 0, "the host has memory");
  std::memset(start, 0xff, pages.usable);  // NaN.
  const std::uint64_t address = std::bit_cast<std::uint64_t>(start) + pages.lead;
  allocations()[address] = bytes;
  return std::bit_cast<std::byte*>(address | tag());
}

void release(const void* device) {
  const auto found = allocations().find(std::bit_cast<std::uint64_t>(device) ^ tag());
  require(found != allocations().end(), "only an allocation is freed");
  const Pages pages(found->second);
  munmap(std::bit_cast<void*>(found->first - pages.lead), pages.usable + pages.page);
  number("USED") -= found->second;
  allocations().erase(found);
}

std::byte* reach(const void* device, std::size_t bytes) {
  const std::uint64_t address = std::bit_cast<std::uint64_t>(device) ^ tag();
  auto found = allocations().upper_bound(address);
  require(found != allocations().begin(), "a pointer is to device memory");
  --found;
  require(address + bytes <= found->first + found->second, "an array lies in one allocation");
  return std::bit_cast<std::byte*>(address);
}

std::uint64_t translate(std::uint64_t word) {
  if (tag() == 0) return word;
  require(word >> 44 == 0 || word >> 47 != 0, "a kernel gets no pointer of the host's");
  return word >> 48 == tag() >> 48 ? word ^ tag() : word;
}

}  // namespace emulator
