#include "core/output_file.hpp"

#include "core/descriptor.hpp"
#include "core/fail.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

namespace glia::io {

namespace fs = std::filesystem;

namespace {

/// Where the path leads, also through a link to a file that does not exist yet.
fs::path target_of(const std::string& path, std::error_code& error) {
  fs::path target = fs::absolute(path, error);
  while (!error) {
    target = fs::weakly_canonical(target, error);
    std::error_code is_absent;
    if (!fs::is_symlink(target, is_absent)) break;
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return target;
}

/// How the temporary files of a target begin. A name may have no room for a suffix.
std::string temporary_stem(const fs::path& target) {
  constexpr std::size_t longest = 128;
  const std::string name = target.filename();
  return target.parent_path() /
         (name.size() > longest ? std::to_string(std::hash<std::string>()(name)) : name);
}

std::string temporary_name(const std::string& stem, std::uint32_t tag) {
  return fmt::format("{}.{:08x}.tmp", stem, tag);
}

/// Opens a new file to those who could open the one that it replaces, and to no others. Only root
/// may give a file away, and some file systems have no permissions.
void inherit_permissions(int descriptor, const std::string& target, struct stat old) {
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0 && fchown(descriptor, -1, old.st_gid) != 0) {
    old.st_mode &= ~S_IRWXG | (old.st_mode & S_IRWXO) << 3;
  }
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(std::max<ssize_t>(getxattr(target.c_str(), access_list, nullptr, 0), 0), '\0');
  if (getxattr(target.c_str(), access_list, list.data(), list.size()) > 0) {
    fsetxattr(descriptor, access_list, list.data(), list.size(), 0);
  } else {
    fremovexattr(descriptor, access_list);
  }
  fchmod(descriptor, old.st_mode & ACCESSPERMS);
}

int open_to_write(const std::string& path, int flags, mode_t mode = 0) {
  return TEMP_FAILURE_RETRY(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, mode));
}

/// Makes a rename durable. Some file systems cannot, and the data are whole either way.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = open_to_write(path_, 0);
    if (descriptor_ < 0) fail_with(errno);
    return;
  }
  // A rename asks only for the folder's permission, and root for none.
  if (exists && ((old.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
                 faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0)) {
    fail("{}: cannot replace the file, because it is read-only", path_);
  }
  std::error_code error;
  target_ = target_of(path_, error);
  if (error) fail_with(error.value());
  temporary_ = temporary_name(temporary_stem(target_), std::random_device()());
  descriptor_ = open_to_write(temporary_, O_CREAT | O_EXCL, exists ? 0600 : 0666);
  if (descriptor_ < 0) fail_with(errno);
  if (exists) inherit_permissions(descriptor_, target_, old);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  position_ += bytes.size();
  if (!target_.empty() && exceeds_file_size_limit(position_)) fail_with(EFBIG);
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) fail_with(errno);
    bytes.remove_prefix(written);
  }
}

void OutputFile::seek(std::uint64_t position) {
  if (position == position_) return;
  if (lseek(descriptor_, static_cast<off_t>(position), SEEK_SET) < 0) fail_with(errno);
  position_ = position;
}

void OutputFile::commit() {
  if (target_.empty()) return;
  if (TEMP_FAILURE_RETRY(fsync(descriptor_)) != 0 ||
      std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_with(errno);
  }
  temporary_.clear();
  sync_folder(fs::path(target_).parent_path());
}

void OutputFile::fail_with(int code) const {
  fail("{}: cannot write the file: {}", path_, std::strerror(code));
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  OutputFile file(path);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit();
}

void remove_leftovers(const std::string& path) {
  std::error_code error;
  const fs::path target = target_of(path, error);
  const std::string stem = temporary_stem(target);
  for (const fs::directory_entry& entry : fs::directory_iterator(target.parent_path(), error)) {
    const std::string name = entry.path();
    if (!name.starts_with(stem + '.')) continue;
    const auto tag = static_cast<std::uint32_t>(std::strtoul(&name[stem.size() + 1], nullptr, 16));
    if (name == temporary_name(stem, tag)) fs::remove(name, error);
  }
}

}  // namespace glia::io
