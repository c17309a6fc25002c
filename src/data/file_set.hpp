#pragma once

#include "io/array_file.hpp"

namespace glia::io {

/// The files that a path or a pattern names, sorted with the numbers in their names by value.
/// Throws if there is none.
std::vector<std::string> matching_files(const std::string& pattern);
/// What the array of NPY or IDX files is called: "x" for "x.npy", and for "x_*.npy".
std::string array_name_for(const std::string& pattern);

/// Such files, open.
class FileSet {
 public:
  FileSet(std::string pattern, const std::vector<std::string>& paths, const TableOptions& table);

  const std::string& pattern() const { return pattern_; }
  const std::vector<std::shared_ptr<ArrayFile>>& files() const { return files_; }
  const ArrayFile& first() const { return *files_[0]; }

  /// Those of the first file.
  std::vector<std::string> data_names() const;
  /// The name as `data_names` spells it, and what one of the files calls that array.
  std::string find(const std::string& name) const;
  std::string find_in(const ArrayFile& file, const std::string& name) const;

 private:
  std::string pattern_;
  std::string stem_;
  std::vector<std::shared_ptr<ArrayFile>> files_;
};

}  // namespace glia::io
