#pragma once

#include <glia/archive.hpp>
#include <glia/files.hpp>

#include "core/private_api.hpp"

#include <atomic>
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
  /// For integers, which have no NaN: what the format puts where nothing was written.
  std::optional<double> unwritten = {};
  std::string units = {};
  /// For each axis, or none at all.
  std::vector<AxisLabels> labels = {};
  /// What each whole number from 0 stands for, or an empty text.
  std::vector<std::string> classes = {};
};

/// A part of an array.
struct Box {
  Shape start;
  Shape size;
};

/// The named arrays of a file of any format, or the columns of a table. Threads may share it.
class GLIA_PRIVATE_API ArrayFile {
 public:
  explicit ArrayFile(std::string path) : path_(std::move(path)) {}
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

  /// The name as `names` spells it. An empty one stands for the file's only array.
  std::string find(const std::string& name) const;
  /// "data.h5: 'u'"
  std::string origin(const std::string& name) const;

 protected:
  /// The same for a name that `names` lacks. By default it throws with the nearest one.
  virtual std::string find_other(const std::string& name) const;

  void add_names(const std::vector<std::string>& names);

  std::set<std::string> coordinates_;
  bool is_unnamed_ = false;
  Archive metadata_;

 private:
  std::string path_;
  std::vector<std::string> names_;
  std::multiset<std::string> sorted_names_;
};

/// Formats that allow it are read only as far as they are asked for.
std::shared_ptr<ArrayFile> open_array_file(const std::string& path, const TableOptions& table = {});

/// Leave to keep a file open between reads. Only some files get it, as a pattern may match more
/// than a process can have open, and a NetCDF-4 file takes over a megabyte outside the budget.
class GLIA_PRIVATE_API OpenFilePermit {
 public:
  OpenFilePermit() : is_granted_(++requests_ <= most) {}
  ~OpenFilePermit() { --requests_; }
  OpenFilePermit(const OpenFilePermit&) = delete;
  OpenFilePermit& operator=(const OpenFilePermit&) = delete;

  explicit operator bool() const { return is_granted_; }

 private:
  static constexpr int most = 16;
  static std::atomic<int> requests_;
  bool is_granted_;
};

}  // namespace glia::io
