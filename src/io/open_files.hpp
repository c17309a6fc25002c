#pragma once

#include "core/private_api.hpp"

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

// For files that are read again and again, long after they were first opened.
namespace glia::io {

/// What shows that a file is still the one that it was.
class GLIA_PRIVATE_API FileStamp {
 public:
  explicit FileStamp(const std::string& path);

  /// It holds wherever the working folder moves.
  const std::string& full_path() const { return full_path_; }
  /// Throws an `InputError` if the file was written, cut, replaced or removed.
  void require_unchanged() const;

 private:
  std::string path_, full_path_;
  /// Its inode, its size, and when it was last written.
  std::array<std::int64_t, 4> state_;
};

/// A handle that stays open while it is among the last few that were used. A pattern may match more
/// files than a process can have open, and a NetCDF-4 file takes a megabyte outside the budget.
class GLIA_PRIVATE_API KeptHandle {
 public:
  KeptHandle() = default;
  ~KeptHandle();
  KeptHandle(const KeptHandle&) = delete;
  KeptHandle& operator=(const KeptHandle&) = delete;

  /// `open` gives a `std::shared_ptr`, and is called if none is kept.
  template <class Open>
  auto get(const Open& open) const {
    return std::static_pointer_cast<typename decltype(open())::element_type>(get_any(open));
  }

  void close() const;

  /// How often any handle had to be opened.
  static std::int64_t opens();

 private:
  std::shared_ptr<void> get_any(const std::function<std::shared_ptr<void>()>& open) const;
};

}  // namespace glia::io
