#pragma once

#include "memory/arena.hpp"
#include "memory/meter.hpp"

#include <memory>
#include <mutex>
#include <span>
#include <string>

namespace glia::memory {

/// A file without a name, so that no other process meets it and none outlives its own.
class SpillFile {
 public:
  SpillFile(std::string folder, Meter& meter);
  ~SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  void unshare();

 private:
  friend class SpillSpace;

  std::int64_t take(std::int64_t bytes);
  void give_back(std::int64_t offset, std::int64_t bytes);
  [[noreturn]] void refuse(std::string_view action, std::int64_t bytes, std::string_view why) const;

  std::string folder_;
  Meter& meter_;
  int descriptor_;
  /// Guards those below.
  std::mutex mutex_;
  Arena extents_{/*reuses=*/true};
  std::int64_t length_ = 0;
  /// The count of forks when the descriptor was opened.
  int forks_;
};

/// A part of a spill file. The disk has promised it, so a full one shows when it is made.
class SpillSpace {
 public:
  SpillSpace(std::shared_ptr<SpillFile> file, std::int64_t bytes);
  ~SpillSpace() { file_->give_back(offset_, bytes_); }
  SpillSpace(const SpillSpace&) = delete;
  SpillSpace& operator=(const SpillSpace&) = delete;

  std::int64_t bytes() const { return bytes_; }
  void write(std::int64_t at, std::span<const std::byte> bytes) const;
  void read(std::int64_t at, std::span<std::byte> bytes) const;
  /// Has the system start to read, into memory of its own.
  void read_ahead(std::int64_t at, std::int64_t bytes) const;

 private:
  std::shared_ptr<SpillFile> file_;
  std::int64_t bytes_;
  std::int64_t offset_;
};

}  // namespace glia::memory
