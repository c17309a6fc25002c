#pragma once

#include "onnx/export/writer.hpp"

#include <optional>

// A trace holds only numbers. To leave axes dynamic, a function is traced at several sizes, called
// probes, and each number that differs between them is matched with a formula of known sizes.
namespace glia::onnx {

/// A number in each probe.
using Series = std::vector<Integer>;

bool is_fixed(const Series& series);

/// A series, and the vector of one int64 in the graph that works it out.
struct Size {
  Series values;
  std::string name;
  Writer* writer;

  bool is_fixed() const { return onnx::is_fixed(values); }
  /// A fixed one.
  Size like(Integer value) const;
};

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
/// Rounds towards 0.
Size operator/(const Size& a, const Size& b);
Size larger_of(const Size& a, const Size& b);
inline Size operator+(const Size& a, Integer b) { return a + a.like(b); }
inline Size operator-(const Size& a, Integer b) { return a - a.like(b); }
inline Size operator*(const Size& a, Integer b) { return a * a.like(b); }
inline Size operator/(const Size& a, Integer b) { return a / a.like(b); }

/// The sizes that the graph knows so far.
class Sizes {
 public:
  Sizes(Writer& writer, std::size_t probes) : writer_(&writer), probes_(probes) {}

  void note(const Size& size);
  void note_axis(const std::string& tensor, Integer axis, const Series& series);
  /// These throw if no formula fits.
  Size fit(const Series& series);
  std::string vector(const std::vector<Series>& entries);
  /// Of rank 0.
  std::string real(const std::vector<double>& series, DType dtype);

 private:
  std::optional<Size> find(const Series& series, int most_factors) const;
  std::optional<Size> as_sum_of_two(const Series& series) const;

  Writer* writer_;
  std::size_t probes_;
  std::vector<Size> known_;
};

}  // namespace glia::onnx
