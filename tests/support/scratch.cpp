#include "support/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace glia::test {

namespace fs = std::filesystem;

Scratch::Scratch() : folder_(fs::temp_directory_path() / "glia-test-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot create " + folder_);
}

Scratch::~Scratch() { fs::remove_all(folder_); }

std::string Scratch::write(std::string_view name, std::string_view bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

std::vector<std::string> Scratch::list(std::string_view below) const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(path(below))) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace glia::test
