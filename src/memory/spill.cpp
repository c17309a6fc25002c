#include "memory/spill.hpp"

#include "core/arithmetic.hpp"
#include "core/descriptor.hpp"
#include "core/fail.hpp"
#include "core/process.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cstring>

namespace glia::memory {
namespace {

/// A write to part of a page would have to read the rest.
constexpr std::int64_t disk_page = 4096;

}  // namespace

SpillFile::SpillFile(std::string folder, Meter& meter)
    : folder_(std::move(folder)), meter_(meter), forks_(fork_count()) {
  std::string name = folder_ + "/glia-spill-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) {
    fail<InputError>("cannot make a spill file in {}: {}", folder_, std::strerror(errno));
  }
  unlink(name.c_str());
}

SpillFile::~SpillFile() { close(descriptor_); }

/// After a fork, two processes read the file. Each copies it before it changes it.
void SpillFile::unshare() {
  const std::lock_guard lock(mutex_);
  if (forks_ == fork_count()) return;
  const SpillFile copy(folder_, meter_);
  for (off_t copied = 0; copied < length_;) {
    if (TEMP_FAILURE_RETRY(sendfile(copy.descriptor_, descriptor_, &copied, length_ - copied)) <=
        0) {
      refuse("copy", length_, std::strerror(errno));
    }
  }
  dup3(copy.descriptor_, descriptor_, O_CLOEXEC);
  forks_ = copy.forks_;
}

std::int64_t SpillFile::take(std::int64_t bytes) {
  unshare();
  const std::lock_guard lock(mutex_);
  if (!meter_.has_room(bytes)) {
    refuse("spill", bytes, fmt::format("the disk budget is {}", meter_.budget.load()));
  }
  const std::int64_t offset = extents_.take(bytes), end = offset + bytes;
  if (end > length_) {
    int code = exceeds_file_size_limit(end) ? EFBIG : EINTR;
    while (code == EINTR) code = posix_fallocate(descriptor_, length_, end - length_);
    if (code != 0) {
      extents_.give_back(offset, bytes);
      // A call that fails may keep what it got, and the run's own files need that room.
      [[maybe_unused]] const int status = ftruncate(descriptor_, length_);
      refuse("spill", bytes, std::strerror(code));
    }
    length_ = end;
  }
  meter_.add(bytes);
  return offset;
}

void SpillFile::give_back(std::int64_t offset, std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  extents_.give_back(offset, bytes);
  meter_.add(-bytes);
}

void SpillFile::refuse(std::string_view action, std::int64_t bytes, std::string_view why) const {
  fail("cannot {} {} bytes in {}, where {} are spilled already: {}", action, bytes, folder_,
       meter_.bytes.load(), why);
}

SpillSpace::SpillSpace(std::shared_ptr<SpillFile> file, std::int64_t bytes)
    : file_(std::move(file)), bytes_(round_up(bytes, disk_page)), offset_(file_->take(bytes_)) {}

void SpillSpace::write(std::int64_t at, std::span<const std::byte> bytes) const {
  file_->unshare();
  if (const char* why = write_at(file_->descriptor_, offset_ + at, bytes)) {
    file_->refuse("spill", std::ssize(bytes), why);
  }
}

void SpillSpace::read(std::int64_t at, std::span<std::byte> bytes) const {
  if (const char* why = read_at(file_->descriptor_, offset_ + at, bytes)) {
    file_->refuse("read back", std::ssize(bytes), why);
  }
}

void SpillSpace::read_ahead(std::int64_t at, std::int64_t bytes) const {
  posix_fadvise(file_->descriptor_, offset_ + at, bytes, POSIX_FADV_WILLNEED);
}

}  // namespace glia::memory
