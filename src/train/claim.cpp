#include "train/claim.hpp"

#include "core/descriptor.hpp"
#include "core/fail.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <random>

namespace glia {
namespace {

/// NFS shows another machine's changes only in a file that is opened anew.
std::string stamp_at(const std::string& path) {
  std::string stamp;
  std::ifstream(path) >> stamp;
  return stamp;
}

}  // namespace

Claim::Claim(std::string lock_path, std::string guarded, std::string_view way_out)
    : path_(std::move(lock_path)),
      guarded_(std::move(guarded)),
      descriptor_(TEMP_FAILURE_RETRY(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666))) {
  if (descriptor_ < 0) fail("{}: cannot write to the folder: {}", guarded_, std::strerror(errno));
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    fail<InputError>("another run is using {}; {}", guarded_, way_out);
  }
  stamp_ = stamp_at(path_);
  is_inherited_ = !stamp_.empty();
}

Claim::~Claim() {
  if (!is_inherited_ && is_held()) unlink(path_.c_str());
  close(descriptor_);
}

bool Claim::is_held() const {
  struct stat own = {}, named = {};
  return stamp_at(path_) == stamp_ && fstat(descriptor_, &own) == 0 &&
         stat(path_.c_str(), &named) == 0 && own.st_ino == named.st_ino;
}

void Claim::renew() {
  if (!is_held())
    fail("{} has been removed, or another run has taken it, so this run ends", guarded_);
  if (!is_inherited_ && !stamp_.empty()) return;
  std::random_device entropy;
  const std::string stamp = fmt::format("{:08x}{:08x}\n", entropy(), entropy());
  const char* fault = write_at(descriptor_, 0, std::as_bytes(std::span(stamp)));
  if (fault == nullptr && TEMP_FAILURE_RETRY(fsync(descriptor_)) != 0) fault = std::strerror(errno);
  if (fault != nullptr) fail("{}: cannot write to the folder: {}", guarded_, fault);
  stamp_ = stamp.substr(0, stamp.size() - 1);
  is_inherited_ = false;
}

}  // namespace glia
