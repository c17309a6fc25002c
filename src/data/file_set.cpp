#include "data/file_set.hpp"

#include "io/formats.hpp"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <sstream>

namespace glia::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* wildcards = "*?[";

/// Folders that exist are taken as they stand, so that one called "run [2]" is no pattern.
std::string with_folders_escaped(const fs::path& pattern) {
  fs::path literal, escaped;
  for (const fs::path& part : pattern) {
    std::error_code error;
    const bool exists = fs::is_directory(literal /= part, error);
    std::string text;
    for (const char character : part.string()) {
      if (character == '\\' || (exists && std::strchr(wildcards, character))) text += '\\';
      text += character;
    }
    escaped /= text;
  }
  return escaped;
}

std::vector<std::string> expanded(const fs::path& pattern) {
  glob_t found{};
  glob(with_folders_escaped(pattern).c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// `glob` passes over such folders, even if asked to report errors.
void require_readable_folders(const std::string& pattern) {
  fs::path above;
  for (const fs::path& part : fs::path(pattern)) {
    const int needed =
        part.string().find_first_of(wildcards) == std::string::npos ? X_OK : X_OK | R_OK;
    for (const std::string& folder : expanded(above.empty() ? "." : above)) {
      std::error_code error;
      if (!fs::is_directory(folder, error) ||
          faccessat(AT_FDCWD, folder.c_str(), needed, AT_EACCESS) == 0)
        continue;
      fail<InputError>("'{}' may match files in the folder '{}', which cannot be read: {}", pattern,
                       folder, std::strerror(errno));
    }
    above /= part;
  }
}

/// Pads each number with zeros, on the right if it is the fraction of one such as "0.25".
std::string sorting_key(const std::string& path) {
  constexpr std::size_t width = 32;
  constexpr const char* digits = "0123456789";
  std::string key;
  for (std::size_t at = 0; at < path.size();) {
    const std::size_t first = std::min(path.find_first_of(digits, at), path.size());
    const std::size_t end = std::min(path.find_first_not_of("0123456789.", first), path.size());
    key += path.substr(at, first - at);
    std::vector<std::string> parts;
    std::istringstream number(path.substr(first, end - first));
    for (std::string part; std::getline(number, part, '.');) parts.push_back(part);
    if (parts.size() == 1) parts.emplace_back();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const bool is_fraction = i == 1 && parts.size() == 2;
      key += is_fraction ? fmt::format("{:0<{}}", parts[i], width)
                         : fmt::format("{:0>{}}", parts[i], width);
    }
    at = end;
  }
  return key;
}

/// Without a header, only its position says what a column is.
void require_same_columns(const ArrayFile& first, const ArrayFile& other) {
  if (first.table() == nullptr || other.table() == nullptr || first.table()->has_header()) return;
  if (first.names().size() == other.names().size()) return;
  fail<InputError>("{} has {} columns, but {} has {} and no header", other.path(),
                   other.names().size(), first.path(), first.names().size());
}

}  // namespace

std::vector<std::string> matching_files(const std::string& pattern) {
  std::error_code error;
  if (fs::exists(pattern, error)) return {pattern};
  require_readable_folders(pattern);
  if (pattern.find_first_of(wildcards) == std::string::npos) {
    fail<InputError>("there is no file '{}'", pattern);
  }
  std::vector<std::string> paths = expanded(pattern);
  std::erase_if(paths, [&](const std::string& path) {
    if (!fs::is_directory(path, error)) return false;
    refuse_foreign_folder(path);
    return true;
  });
  if (paths.empty()) fail<InputError>("no file matches '{}'", pattern);
  std::set<std::pair<std::string, std::string>> sorted;
  for (const std::string& path : paths) sorted.emplace(sorting_key(path), path);
  std::ranges::transform(sorted, paths.begin(), [](const auto& entry) { return entry.second; });
  return paths;
}

std::string array_name_for(const std::string& pattern) {
  std::string name = array_name(pattern);
  std::string stem = name.substr(0, name.find_first_of(wildcards));
  std::error_code error;
  if (stem == name || fs::exists(pattern, error)) return name;
  // As in "*_speed.npy".
  if (stem.empty()) stem = name.substr(name.find_last_of("*?]") + 1);
  const std::size_t first = stem.find_first_not_of("_- ");
  if (first == std::string::npos) return "array";
  return stem.substr(first, stem.find_last_not_of("_- ") + 1 - first);
}

FileSet::FileSet(std::string pattern, const std::vector<std::string>& paths,
                 const TableOptions& table)
    : pattern_(std::move(pattern)), stem_(array_name_for(pattern_)) {
  for (const std::string& path : paths) {
    files_.push_back(open_array_file(path, table));
    require_same_columns(first(), *files_.back());
  }
}

std::vector<std::string> FileSet::data_names() const {
  return first().is_unnamed() ? std::vector{stem_} : first().data_names();
}

std::string FileSet::find(const std::string& name) const {
  if (!first().is_unnamed()) return first().find(name);
  if (name.empty() || name == stem_) return stem_;
  fail<InputError>("{}: there is no array '{}'; {}", pattern_, name, suggest(name, data_names()));
}

std::string FileSet::find_in(const ArrayFile& file, const std::string& name) const {
  return file.find(file.is_unnamed() && name == stem_ ? "" : name);
}

}  // namespace glia::io
