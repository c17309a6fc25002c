#pragma once

#include "data/sample_array.hpp"
#include "signature/dates.hpp"

#include <map>
#include <set>

// Which samples follow each other in time.
namespace glia::io {

/// The samples of one file, which are all times of one trajectory, then those of the next.
struct FileTimes {
  std::string origin;
  std::int64_t trajectories = 1;
  std::int64_t count = 0;
  /// Without coordinates, the times are taken to be a step apart, and no other file continues them.
  Signature::Axis time = {};
  /// The dimensions along which the trajectories lie.
  std::vector<Signature::Axis> others = {};
  /// A table may list one trajectory after another.
  bool may_restart = false;
  /// The positions at which other trajectories begin, even if the times go on.
  std::set<std::int64_t> breaks = {};
  /// The scalar coordinates that may name its trajectories, such as a member.
  std::map<std::string, std::string> scalars = {};
};

bool have_same_trajectories(const FileTimes& a, const FileTimes& b);
/// Times that are written as dates. Throws, after `origin`, for any other text.
Signature::Axis dated_axis(const std::string& name, const Names& dates, const std::string& origin);
/// For a variable whose last sample dimension is the time.
std::vector<FileTimes> times_of(const std::vector<FileCount>& files);

/// Times that are a step apart, and the trajectories that have them all.
class GLIA_PRIVATE_API Stretch {
 public:
  std::int64_t length() const { return length_; }
  std::int64_t sample(std::int64_t trajectory, std::int64_t position) const;
  /// Where it begins, as a position among the files.
  std::size_t first_file() const { return pieces_[0].file; }
  std::size_t last_file() const { return pieces_.back().file; }

  std::int64_t trajectories = 1;
  /// In the units of the first file. Without coordinates, they count from 0 in each file.
  std::vector<double> times;

 private:
  friend class Timeline;
  /// What one file has of it, from the position `start` on.
  struct Piece {
    std::int64_t start, first_sample, stride;
    std::size_t file;
  };

  std::vector<Piece> pieces_;
  std::int64_t length_ = 0;
};

/// Cuts the samples of some files at each gap in time, and wherever the times start again.
class GLIA_PRIVATE_API Timeline {
 public:
  /// Throws if the times are uneven other than by whole steps, or have another step than `known`.
  explicit Timeline(const std::vector<FileTimes>& files, const Signature::Rollout& known = {});

  const std::vector<Stretch>& stretches() const { return stretches_; }
  /// The name, the units and the calendar of the times.
  const Signature::Axis& axis() const { return axis_; }
  /// Otherwise the times are positions in a file.
  bool has_times() const { return has_times_; }
  /// The step of the data, or else the known one. It is 0 if there is neither.
  double step() const { return step_; }
  std::string step_units() const;

  double after(double time, std::int64_t steps) const;
  /// A date, or else the number with its units.
  std::string describe(double time) const;
  std::string describe_step(double step) const;
  /// Of where the stretches begin and end.
  std::string checksum() const;
  /// How far a stored time may lie from the one that is meant.
  double tolerance(double time) const;
  /// Throws if those units or that calendar cannot express it.
  double time_in(const std::string& units, const std::string& calendar, double time) const;
  /// The least and the greatest time that a date stands for, or a number if there are no dates.
  std::pair<double, double> span_of(const std::string& text) const;

 private:
  /// One time of one file. Steps are even in `tick`, which is the time or the number of its month.
  struct Moment {
    double time, tick, rounding;
    std::size_t file;
    bool is_break = false;
  };
  using Moments = std::vector<Moment>;

  Moments read_moments(const std::vector<FileTimes>& files);
  void count_months(Moments& moments, const Signature::Rollout& known);
  void find_step(const Moments& moments);
  void adopt_step(const Signature::Rollout& known, const std::string& origin);
  /// Whether `next` is a step after `last`, in a trajectory that began at `first`.
  bool follows(const Moment& first, const Moment& last, const Moment& next,
               const std::vector<FileTimes>& files) const;

  std::vector<Stretch> stretches_;
  Signature::Axis axis_;
  std::optional<TimeScale> scale_;
  /// Set if steps are months. The times then keep their distance from this share of their month.
  std::optional<double> place_in_month_;
  double step_ = 0, step_error_ = 0;
  bool has_times_ = false;
};

}  // namespace glia::io
