#pragma once

#include "core/private_api.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace glia::io {

/// Fills a temporary file, then syncs and renames it, so that `path` holds either what it held
/// before or all that was written. A file that is replaced keeps its permissions, and one that is
/// read-only is refused. A pipe or a device is written to directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  /// Sets where the next write starts. A pipe can only stay where it is.
  void seek(std::uint64_t position);
  void commit();

 private:
  [[noreturn]] void fail_with(int code) const;

  std::string path_;
  /// Both are empty for a pipe or a device.
  std::string target_, temporary_;
  int descriptor_ = -1;
  std::uint64_t position_ = 0;
};

GLIA_PRIVATE_API void write_file(const std::string& path,
                                 const std::vector<std::string_view>& pieces);

/// Removes the temporary files that killed writers of `path` have left.
void remove_leftovers(const std::string& path);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace glia::io
