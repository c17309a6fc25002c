#pragma once

#include <glia/archive.hpp>
#include <glia/files.hpp>

#include "core/private_api.hpp"
#include "io/open_files.hpp"

#include <functional>
#include <set>

namespace glia::io {

/// The arrays that say where an axis' positions are, and what they are called. Either may be empty.
struct AxisLabels {
  bool operator==(const AxisLabels&) const = default;

  std::string numbers = {}, texts = {};
};

struct ArrayInfo {
  Shape shape;
  /// What it is read as.
  DType dtype;
  /// A name for each axis, which may be empty. None if the format has no such names.
  std::vector<std::string> dimensions = {};
  /// The pieces in which it is stored, each of which is read whole. Empty if it is in one run.
  Shape chunk = {};
  /// Whether single entries of the first axis are cheap to read from the file.
  bool has_cheap_rows = false;
  std::string units = {};
  /// For each axis, or none at all.
  std::vector<AxisLabels> labels = {};
  /// What each whole number from 0 stands for, or an empty text.
  std::vector<std::string> classes = {};
  std::string calendar = {};
};

/// What a NetCDF file says of a variable of any type.
struct Annotations {
  std::vector<std::string> dimensions = {};
  Config attributes = Config::table();
  bool has_numbers = true;
};

/// A part of an array.
struct Box {
  Shape start;
  Shape size;
};

/// Calls `visit` with each of some boxes of a few megabytes that together cover the array.
GLIA_PRIVATE_API void for_each_box(const ArrayInfo& array,
                                   const std::function<void(const Box&)>& visit);

/// The named arrays of a file of any format, or the columns of a table. Threads may share it.
class GLIA_PRIVATE_API ArrayFile {
 public:
  explicit ArrayFile(std::string path) : stamp_(path), path_(std::move(path)) {}
  virtual ~ArrayFile() = default;
  ArrayFile(const ArrayFile&) = delete;
  ArrayFile& operator=(const ArrayFile&) = delete;

  const std::string& path() const { return path_; }
  const std::vector<std::string>& names() const { return names_; }
  /// Without the arrays that only label an axis of the others.
  std::vector<std::string> data_names() const;
  /// Whether the format holds one array, which is named after the file.
  bool is_unnamed() const { return is_unnamed_; }
  /// The texts of a safetensors file.
  const Archive& metadata() const { return metadata_; }
  /// Null for any other format.
  virtual const Table* table() const { return nullptr; }

  /// These throw if there is no such array, or if it does not hold numbers.
  virtual ArrayInfo info(const std::string& name) const = 0;
  virtual Tensor read(const std::string& name, const Box& box) const = 0;
  Tensor read_whole(const std::string& name) const;
  /// Some entries of an array that `AxisLabels::texts` names.
  virtual std::vector<std::string> read_texts(const std::string& /*name*/, std::int64_t /*first*/,
                                              std::int64_t /*count*/) const {
    return {};
  }
  /// Empty unless the format is NetCDF, and the file has such a variable.
  virtual std::optional<Annotations> annotations(const std::string& /*name*/) const { return {}; }

  /// Throws if what `read` gave may not be what the file held when it was opened. It is apart from
  /// `read` because it asks the file system, which is too slow for each of many rows.
  virtual void require_unchanged() const { stamp_.require_unchanged(); }

  /// The name as `names` spells it. An empty one stands for the file's only array.
  std::string find(const std::string& name) const;
  /// "data.h5: 'u'"
  std::string origin(const std::string& name) const;

 protected:
  /// The same for a name that `names` lacks. By default it throws with the nearest one.
  virtual std::string find_other(const std::string& name) const;

  void add_names(const std::vector<std::string>& names);

  FileStamp stamp_;
  std::set<std::string> coordinates_;
  bool is_unnamed_ = false;
  Archive metadata_;

 private:
  std::string path_;
  std::vector<std::string> names_;
  std::multiset<std::string> sorted_names_;
};

/// Formats that allow it are read only as far as they are asked for.
GLIA_PRIVATE_API std::shared_ptr<ArrayFile> open_array_file(const std::string& path,
                                                            const TableOptions& table = {});

}  // namespace glia::io
