#include "cuda/functions.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/output_file.hpp"
#include "cuda/queue.hpp"
#include "cuda/vendor/compiler.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <unordered_map>

namespace glia::cuda {
namespace {

namespace fs = std::filesystem;

constexpr Header kernel_headers[] = {
#include "kernel_headers.inc"
};

std::string digest_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return fmt::format("{:016x}{:016x}", hash_bytes(bytes, 0), hash_bytes(bytes, 1));
}

/// Empty if there is none.
fs::path cache_folder() {
  if (const char* chosen = std::getenv("GLIA_KERNEL_CACHE")) return chosen;
  if (const char* caches = std::getenv("XDG_CACHE_HOME")) return fs::path(caches) / "glia";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/glia" : fs::path();
}

std::string file_name_for(const std::string& source) {
  static const std::string setting = [] {
    std::string all = describe_compiler(gpu().architecture);
    for (const Header& header : kernel_headers) all += header.text;
    return digest_of(all);
  }();
  return digest_of(setting + source);
}

/// A file holds the digest of an image, and then the image.
std::string image_for(const std::string& source) {
  const fs::path folder = cache_folder(), path = folder / file_name_for(source);
  if (std::ifstream file(path, std::ios::binary); file && !folder.empty()) {
    std::string digest;
    std::getline(file, digest);
    std::string image(std::istreambuf_iterator<char>(file), {});
    if (digest == digest_of(image)) return image;
  }
  std::string image = compile_source(source, kernel_headers, gpu().architecture);
  try {
    fs::create_directories(folder);
    io::write_file(path, {digest_of(image), "\n", image});
  } catch (const std::exception&) {
    return image;  // Without a folder to write to, each process compiles for itself.
  }
  return image;
}

}  // namespace

const Function& function_in(const std::string& source, const std::string& name) {
  static auto* const loaded = new std::unordered_map<std::string, Function>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded->find(source); found != loaded->end()) return found->second;
  const std::string image = image_for(source);
  // Loading may wait for the GPU, without noticing that another rank has failed.
  const Turn turn;
  turn.finish();
  return loaded->try_emplace(source, image, name).first->second;
}

}  // namespace glia::cuda
