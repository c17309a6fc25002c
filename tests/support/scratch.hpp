#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace glia::test {

/// A new temporary folder, removed with all that it holds.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string path(std::string_view name = "") const { return folder_ + '/' + std::string(name); }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;
  /// The sorted names in the folder, or in one below it.
  std::vector<std::string> list(std::string_view below = "") const;

 private:
  std::string folder_;
};

std::string contents(const std::string& path);

}  // namespace glia::test
