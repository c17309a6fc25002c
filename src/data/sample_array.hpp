#pragma once

#include "data/file_set.hpp"
#include "data/runs.hpp"

namespace glia::io {

/// How many samples each of a variable's files has.
struct FileCount {
  std::string origin;
  /// Along each of the sample dimensions.
  Shape sizes;
};

/// Throws unless two variables have a sample each for the same things, file by file.
void require_same_samples(const std::vector<FileCount>& a, const std::vector<FileCount>& b);

/// Throws if a sample has the dimensions of the `other` one in another order, as its shape need not
/// show that.
void require_same_order(const std::string& origin, const std::vector<std::string>& dimensions,
                        const std::string& other, const std::vector<std::string>& others);

/// One variable of a set of files, seen as a tensor with the samples along its first axis. It is
/// read on demand, by any thread.
class SampleArray {
 public:
  /// Each of `sample_dims` is a dimension's name or an axis' number; without any it is the first
  /// axis. Samples are counted through the files, and in each as by loops nested in that order.
  SampleArray(const FileSet& files, const std::string& name,
              const std::vector<std::string>& sample_dims);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  /// The names of a sample's axes. None unless all have one.
  const std::vector<std::string>& dimensions() const { return dimensions_; }
  std::int64_t sample_bytes() const;
  std::vector<FileCount> counts() const;
  /// Whether single samples are cheap to read.
  bool has_cheap_rows() const { return has_cheap_rows_; }
  /// How many neighbours are stored, and so unpacked, together.
  std::int64_t chunk() const { return chunk_; }

  Tensor read(const Run& run) const;
  /// Reads each neighbourhood once, in whatever order the indices are.
  Tensor gather(Dataset::Indices indices) const;

 private:
  struct Part {
    std::shared_ptr<ArrayFile> file;
    std::string name;
    Shape stored_shape;
    /// The sample dimensions, then the others.
    Shape axes;
    Shape sample_sizes;
    Run samples;
    std::optional<double> unwritten;
  };

  void add_part(Part part, const std::vector<std::string>& sample_dims);
  const Part& part_with(std::int64_t sample) const;
  Tensor read_box(const Part& part, std::int64_t first, std::int64_t most) const;

  std::vector<Part> parts_;
  Shape shape_;
  std::vector<std::string> dimensions_;
  DType dtype_ = DType::float32;
  bool has_cheap_rows_ = true;
  std::int64_t chunk_ = 1;
};

/// How many samples to read at once: a few megabytes, in whole chunks unless those are far larger.
std::int64_t samples_per_read(std::int64_t sample_bytes, std::int64_t chunk);
/// Blocks and windows that suit such samples and the memory budget.
Streaming usual_streaming(std::int64_t sample_bytes, std::int64_t chunk);

}  // namespace glia::io
