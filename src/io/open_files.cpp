#include "io/open_files.hpp"

#include "core/fail.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <list>
#include <mutex>

namespace glia::io {
namespace {

/// Zeros if there is no such file. A pipe's times say nothing.
std::array<std::int64_t, 4> state_of_file(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  return {static_cast<std::int64_t>(file.st_ino), file.st_size, file.st_mtim.tv_sec,
          file.st_mtim.tv_nsec};
}

struct OpenHandles {
  using Entry = std::pair<const KeptHandle*, std::shared_ptr<void>>;

  /// A static file may outlive any other static.
  static OpenHandles& all() {
    static auto* const handles = new OpenHandles;
    return *handles;
  }

  std::shared_ptr<void> find(const KeptHandle* owner) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(entries, owner, &Entry::first);
    if (found == entries.end()) return nullptr;
    entries.splice(entries.begin(), entries, found);
    return found->second;
  }

  /// Null removes the entry. What is dropped closes outside the lock, as it may need another.
  void set(const KeptHandle* owner, std::shared_ptr<void> handle) {
    constexpr std::size_t most = 16;
    std::list<Entry> dropped;
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(entries, owner, &Entry::first);
    if (found != entries.end()) dropped.splice(dropped.end(), entries, found);
    if (handle) entries.emplace_front(owner, std::move(handle));
    if (entries.size() > most) dropped.splice(dropped.end(), entries, std::prev(entries.end()));
  }

  std::mutex mutex;
  /// The last one used comes first.
  std::list<Entry> entries;
  std::atomic<std::int64_t> opens = 0;
};

}  // namespace

FileStamp::FileStamp(const std::string& path) : path_(path), state_(state_of_file(path)) {
  std::error_code error;
  full_path_ = std::filesystem::absolute(path, error);
  if (error) full_path_ = path;
}

void FileStamp::require_unchanged() const {
  const std::array<std::int64_t, 4> now = state_of_file(full_path_);
  if (now == state_) return;
  fail<InputError>(
      "{}: the file has {} since it was opened; it must stay as it is while it is in use", path_,
      now == decltype(now){} ? "been removed"
      : now[1] < state_[1]   ? "become shorter"
                             : "changed");
}

KeptHandle::~KeptHandle() { close(); }

void KeptHandle::close() const { OpenHandles::all().set(this, nullptr); }

std::int64_t KeptHandle::opens() { return OpenHandles::all().opens; }

std::shared_ptr<void> KeptHandle::get_any(
    const std::function<std::shared_ptr<void>()>& open) const {
  OpenHandles& handles = OpenHandles::all();
  std::shared_ptr<void> handle = handles.find(this);
  if (handle) return handle;
  ++handles.opens;
  handles.set(this, handle = open());
  return handle;
}

}  // namespace glia::io
