#pragma once

#include <glia/dist/communicator.hpp>

#include <cmath>

namespace glia {

/// What normalisation needs to know of some numbers.
struct Moments {
  void merge(const Moments& other);
  double deviation() const { return std::sqrt(squares / count); }

  double count = 0, mean = 0;
  /// The sum of the squared distances from the mean.
  double squares = 0;
  double min = INFINITY, max = -INFINITY;
};

/// The moments of each entry of an array of shape `from`, merged along the axes where `to` has 1.
std::vector<Moments> pool(const std::vector<Moments>& entries, const Shape& from, const Shape& to);

/// The moments of each element of a sample, gathered in one pass.
class ElementMoments {
 public:
  /// All positions along a dynamic axis count as one element.
  explicit ElementMoments(Shape sample);

  void add(const Tensor& samples);
  void merge(const dist::Communicator& ranks);
  Moments operator[](std::size_t element) const;

 private:
  Shape sample_;
  /// The sums are of distances from an element's first value, so that an offset costs no precision.
  std::vector<double> first_, count_, sum_, squares_, min_, max_;
};

}  // namespace glia
