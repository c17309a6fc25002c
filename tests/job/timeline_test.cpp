#include "data/timeline.hpp"

#include "data/windows.hpp"
#include "support/expect.hpp"

#include <glia/error.hpp>

namespace glia::test {
namespace {

using Lengths = std::vector<std::int64_t>;

io::FileTimes file_at(std::vector<double> times,
                      const std::string& units = "hours since 2000-01-01",
                      std::int64_t trajectories = 1) {
  return {"a.nc: 'u'", trajectories, std::ssize(times), {"time", std::move(times), units}};
}

Lengths stretch_lengths(const std::vector<io::FileTimes>& files) {
  const io::Timeline timeline(files);
  Lengths lengths;
  for (const io::Stretch& stretch : timeline.stretches()) lengths.push_back(stretch.length());
  return lengths;
}

TEST(Timeline, BreaksAtGapsAndRestartsButGoesOnAcrossFiles) {
  EXPECT_EQ(stretch_lengths({file_at({0, 6, 12, 30, 36})}), (Lengths{3, 2}));
  EXPECT_EQ(stretch_lengths({file_at({0, 6}), file_at({12, 18}), file_at({0, 6})}),
            (Lengths{4, 2}));
  EXPECT_EQ(
      stretch_lengths({file_at({0}), file_at({6}), file_at({}), file_at({12}), file_at({24})}),
      (Lengths{3, 1}));
  EXPECT_EQ(stretch_lengths({file_at({12, 18}), file_at({0, 0.25}, "days since 2000-01-02")}),
            (Lengths{4}));
  EXPECT_EQ(stretch_lengths({file_at({0, 6}), file_at({100, 106})}), (Lengths{2, 2}));
  EXPECT_EQ(stretch_lengths({{.count = 3}, {.count = 2}}), (Lengths{3, 2}));

  std::vector files{file_at({0, 6}), file_at({12, 18})};
  files[0].others = {{"member", {1}}};
  files[1].others = {{"member", {2}}};
  EXPECT_EQ(stretch_lengths(files), (Lengths{2, 2}));

  io::FileTimes table = file_at({0, 1, 2, 0, 1});
  table.may_restart = true;
  EXPECT_EQ(stretch_lengths({table}), (Lengths{3, 2}));
}

TEST(Timeline, RefusesUnevenTimesWithTheirDates) {
  const auto refused = [](const std::vector<io::FileTimes>& files, const Names& parts) {
    EXPECT_THROW(stretch_lengths(files), InputError);
    return fails([&] { stretch_lengths(files); }, parts);
  };
  EXPECT_TRUE(
      refused({file_at({0, 6, 12, 15, 18, 24, 30})},
              {"a.nc: 'u'", "uneven", "2000-01-01 12:00:00", "2000-01-01 15:00:00", "6 hours"}));
  EXPECT_TRUE(refused({file_at({0}), file_at({6}), file_at({12}), file_at({20})}, {"uneven"}));
  EXPECT_TRUE(refused({file_at({0, 6, 6, 12})}, {"must rise"}));
  EXPECT_TRUE(refused({file_at({12, 6, 0})}, {"must rise"}));
  EXPECT_TRUE(refused({file_at({0, 1}), file_at({2, 3}, "m")}, {"'m'", "hours since"}));
  EXPECT_TRUE(refused({file_at({0, 1}), {"b.npy", 1, 2}}, {"b.npy has no coordinates"}));
}

TEST(Timeline, AllowsForFloat32AsFarAsThatResolvesAStep) {
  const auto single = [](double first, double step) {
    std::vector<double> times(500);
    for (std::size_t i = 0; i < times.size(); ++i) times[i] = static_cast<float>(first + step * i);
    return times;
  };
  std::vector<double> times = single(5000, 0.1);
  times.erase(times.begin() + 200);
  EXPECT_EQ(stretch_lengths({file_at(times, "s")}), (Lengths{200, 299}));
  EXPECT_EQ(io::Timeline({file_at(times, "s")}).step(), 0.1);
  const io::FileTimes hourly = file_at(single(45000, 1.0 / 24), "days since 1900-01-01");
  EXPECT_EQ(stretch_lengths({hourly}), (Lengths{500}));
  EXPECT_NO_THROW(io::Timeline({hourly}, {"time", 1, "hours"}));
  EXPECT_TRUE(fails([&] { stretch_lengths({file_at(single(1.6e9, 60), "s")}); }, {"float32"}));
}

TEST(Timeline, CountsMonthsOfAnyLengthAsSteps) {
  const std::string days = "days since 2000-01-01";
  const io::Timeline middles({file_at({15.5, 45.5, 75.5, 106, 167}, days)});
  EXPECT_EQ(middles.step(), 1);
  EXPECT_EQ(middles.step_units(), "months");
  EXPECT_EQ(middles.stretches().size(), 2);
  EXPECT_EQ(middles.describe(middles.after(15.5, 13)), "2001-02-15");
  const io::Timeline ends({file_at({30, 59, 90}, days)});
  EXPECT_EQ(ends.describe(ends.after(90, 1)), "2000-04-30");
  EXPECT_EQ(io::Timeline({file_at({0, 366, 731, 1096}, days)}).step(), 12);
  EXPECT_EQ(io::Timeline({file_at({0, 30, 60, 90, 120}, days)}).step_units(), "days");
  const io::Timeline single({file_at({31}, days)}, {"time", 1, "months"});
  EXPECT_EQ(single.describe(single.after(31, 1)), "2000-03-01");
}

TEST(Timeline, RefusesAnotherStepThanTheModels) {
  EXPECT_EQ(io::Timeline({file_at({0, 6, 12})}, {"time", 0.25, "days"}).step(), 6);
  EXPECT_EQ(io::Timeline({file_at({12})}, {"time", 0.25, "days"}).step(), 6);
  for (const double step : {3, 12}) {
    EXPECT_TRUE(fails(
        [&] {
          io::Timeline({file_at({0, 6, 12})}, {"time", step, "hours"});
        },
        {"steps of 6 hours", "the model steps by"}));
  }
  EXPECT_THROW(io::Timeline({file_at({0, 6, 12})}, {"time", 1, "months"}), InputError);
}

TEST(Timeline, WindowsFollowEachTrajectoryThroughItsFilesAndAvoidDroppedSamples) {
  // The samples are 0 1 2 | 3 4 5 in the first file, and 6 7 | 8 9 in the second.
  const io::Timeline timeline({file_at({0, 1, 2}, "s", 2), file_at({3, 4}, "s", 2)});
  const io::Windows windows(timeline, 3, io::Runs({{0, 4}, {5, 5}}));
  std::vector<Lengths> all(windows.size());
  for (std::int64_t i = 0; i < windows.size(); ++i)
    all[i] = {windows[i].sample(0), windows[i].sample(1), windows[i].sample(2)};
  EXPECT_EQ(all, (std::vector<Lengths>{{0, 1, 2}, {1, 2, 6}, {2, 6, 7}, {5, 8, 9}}));
  EXPECT_EQ(windows.longest_run(), 5);
}

}  // namespace
}  // namespace glia::test
