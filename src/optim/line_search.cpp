#include "optim/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace glia::optim {
namespace {

/// The minimum, within the bounds, of the cubic that has both probes' losses and slopes; or the
/// middle of the bounds if there is none.
double cubic_minimum(const Probe& a, const Probe& b, double lower, double upper) {
  const Probe& left = a.t <= b.t ? a : b;
  const Probe& right = a.t <= b.t ? b : a;
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const double t = right.t - (right.t - left.t) * ((right.slope + root - bend) /
                                                   (right.slope - left.slope + 2 * root));
  return std::isnan(t) ? (lower + upper) / 2 : std::min(std::max(t, lower), upper);
}

class Search {
 public:
  Search(const std::function<Probe(double)>& probe, const Probe& start, std::int64_t retries)
      : probe_(probe), start_(start), retries_(retries) {}

  /// Lengthens the step until it is acceptable or an acceptable one lies behind it.
  Probe widen(double first, double resolution) {
    Probe previous = start_;
    Probe trial = probe_(first);
    while (tried_ < retries_) {
      const bool rose = !fell_enough(trial) || (tried_ > 1 && trial.loss >= previous.loss);
      if (!rose && flattened(trial)) return trial;
      if (rose || trial.slope >= 0) return narrow(previous, trial, resolution);
      const double t =
          cubic_minimum(previous, trial, trial.t + 0.01 * (trial.t - previous.t), 10 * trial.t);
      previous = std::exchange(trial, retry(t));
    }
    return trial.loss < start_.loss ? trial : start_;
  }

 private:
  /// False for a loss of NaN, so that the search backs away from it.
  bool fell_enough(const Probe& p) const {
    return p.loss <= start_.loss + 1e-4 * p.t * start_.slope;
  }
  bool flattened(const Probe& p) const { return std::abs(p.slope) <= -0.9 * start_.slope; }

  Probe retry(double t) {
    ++tried_;
    return probe_(t);
  }

  Probe narrow(Probe best, Probe other, double resolution) {
    if (other.loss < best.loss) std::swap(best, other);
    bool hugged_end = false;
    while (tried_ < retries_ && std::abs(other.t - best.t) >= resolution) {
      const double lower = std::min(best.t, other.t);
      const double upper = std::max(best.t, other.t);
      double t = cubic_minimum(best, other, lower, upper);
      // A trial close to an end shrinks the bracket little. One is allowed, but not two running.
      const double margin = 0.1 * (upper - lower);
      const bool near_end = std::min(upper - t, t - lower) < margin;
      hugged_end = near_end && !hugged_end && t > lower && t < upper;
      if (near_end && !hugged_end) t = upper - t < t - lower ? upper - margin : lower + margin;

      Probe trial = retry(t);
      if (!fell_enough(trial) || trial.loss >= best.loss) {
        other = std::move(trial);
        if (other.loss < best.loss) std::swap(best, other);
      } else if (flattened(trial)) {
        return trial;
      } else {
        if (trial.slope * (other.t - best.t) >= 0) other = best;
        best = std::move(trial);
      }
    }
    return best;
  }

  const std::function<Probe(double)>& probe_;
  const Probe& start_;
  std::int64_t retries_;
  std::int64_t tried_ = 0;
};

}  // namespace

Probe strong_wolfe(const std::function<Probe(double)>& probe, const Probe& start, double first,
                   std::int64_t retries, double resolution) {
  return Search(probe, start, retries).widen(first, resolution);
}

}  // namespace glia::optim
