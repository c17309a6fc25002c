#pragma once

#include "data/file_set.hpp"
#include "data/runs.hpp"
#include "signature/match.hpp"

namespace glia::io {

/// How many samples each of a variable's files has.
struct FileCount {
  std::string origin;
  /// Along each of the sample dimensions.
  Shape sizes;
  /// The names of the sample dimensions and then of the others, or none.
  Names dimensions = {};
  /// It may be null for a table's column. It has these arrays as labels of the sample dimensions.
  std::shared_ptr<const ArrayFile> file = {};
  std::vector<AxisLabels> labels = {};
  /// Whether those may differ from another variable's, as for a lag. Axis numbers ask for that.
  bool goes_by_position = false;
  /// Those of a table, or null. An empty one says nothing.
  std::shared_ptr<const Names> row_labels = {};
  /// Of a table: the line of each row.
  Runs lines = {};
  /// What the file calls the array, and where that has each of `dimensions`.
  std::string variable = {};
  Shape axes = {};
};

/// The names of the sample dimensions alone. None unless all have one.
Names sample_dimensions(const FileCount& count);
/// One of them with its coordinates and labels, as far as the file has any: all, or `part`.
Signature::Axis sample_axis(const FileCount& count, std::size_t dimension,
                            std::optional<Run> part = {});

/// Requires that variables have a sample each for the same things, file by file, and at the same
/// coordinates and row labels.
class SamplePairing {
 public:
  void add(const std::vector<FileCount>& variable);

 private:
  /// The first variable, the first with coordinates and the first with row labels, or fewer.
  std::vector<std::vector<FileCount>> firsts_;
  bool has_coordinates_ = false, has_row_labels_ = false;
};

/// One variable of a set of files, seen as a tensor with the samples along its first axis. It is
/// read on demand, by any thread.
class SampleArray {
 public:
  /// Each of `sample_dims` is a dimension's name or an axis' number; without any it is the first
  /// axis. Samples are counted through the files, and in each as by loops nested in that order.
  /// The files must agree in all that `field` holds, but for coordinates along `dynamic` axes.
  /// Times are counted from the date of a `model`'s field, or else from that of the first file.
  SampleArray(const FileSet& files, const std::string& name, const Names& sample_dims,
              const Names& dynamic = {}, const Field* model = nullptr);
  virtual ~SampleArray() = default;

  virtual const Shape& shape() const { return shape_; }
  DType dtype() const { return field_.dtype; }
  /// Its name, dtype, units and sample dimensions, and the shape and axes of a sample.
  const Field& field() const { return field_; }
  std::int64_t sample_bytes() const;
  virtual std::vector<FileCount> counts() const;
  /// Whether single samples are cheap to read.
  bool has_cheap_rows() const { return has_cheap_rows_; }
  /// How many neighbours are stored, and so unpacked, together.
  virtual std::int64_t chunk() const { return chunk_; }
  /// Runs that begin and end at multiples of this are the quickest to read.
  std::int64_t alignment() const { return chunk() > 1 ? chunk() : row_; }

  /// These throw if a file has changed since it was opened.
  virtual Tensor read(const Run& run) const;
  /// Reads each neighbourhood once, in whatever order the indices are.
  virtual Tensor gather(Dataset::Indices indices) const;

 protected:
  SampleArray() = default;
  /// As the constructor, but without `sample_dims` each file is one sample.
  void open(const FileSet& files, const std::string& name, const Names& sample_dims,
            const Names& dynamic, const Field* model);

  Field field_;

 private:
  struct Part {
    std::shared_ptr<ArrayFile> file;
    Shape stored_shape = {};
    FileCount count = {};
    Run samples = {};
    /// From the file's times to the field's.
    double factor = 1, offset = 0;
  };
  using Parts = std::set<const Part*>;

  void add_part(const std::shared_ptr<ArrayFile>& file, const std::string& name,
                const Names& sample_dims, const Names& dynamic, const Field* model);
  static void count_times_as(const Field& wanted, Field& found, Part& part);
  const Part& part_with(std::int64_t sample) const;
  /// Throws afterwards if one of the files that `reading` lists has changed.
  static Tensor checked(const std::function<Tensor(Parts&)>& reading);
  Tensor read_run(const Run& run, Parts& used) const;
  Tensor read_scattered(Dataset::Indices indices, Parts& used) const;
  Tensor read_box(const Part& part, std::int64_t first, std::int64_t most) const;

  std::vector<Part> parts_;
  Shape shape_;
  FileMatcher matcher_;
  bool has_cheap_rows_ = true;
  std::int64_t chunk_ = 1, row_ = 1;
};

/// Whether a sample dimension is given by its position.
bool is_axis_number(const std::string& dimension);
/// The sample dimensions of a model's field, unless the array lacks the rank or the names for them.
Names sample_dims_in(const ArrayInfo& array, const Field& field);

/// A whole array, described as one sample.
Field describe_array(const ArrayFile& file, const std::string& name);

/// How many samples to read at once: a few megabytes, in whole chunks unless those are far larger.
std::int64_t samples_per_read(std::int64_t sample_bytes, std::int64_t chunk);
/// Blocks and windows that suit such samples and the memory budget.
Streaming usual_streaming(std::int64_t sample_bytes, std::int64_t chunk);

}  // namespace glia::io
