#include <glia/ops/creation.hpp>
#include <glia/optim/schedules.hpp>

#include "support/expect.hpp"

namespace glia::optim {
namespace {

using test::fails;

/// Whether the first steps have these rates, from a base rate of 8.
::testing::AssertionResult gives(const Schedule& schedule, const std::vector<double>& expected) {
  std::vector<double> rates;
  while (rates.size() < expected.size()) rates.push_back(schedule(8, std::ssize(rates)));
  return test::holds(tensor(rates), expected, 1e-14);
}

TEST(Schedule, FollowsItsFormula) {
  EXPECT_TRUE(gives(Schedule::constant(), {8, 8}));
  EXPECT_TRUE(gives(Schedule::inverse_time(0.5), {8, 8 / 1.5, 4}));
  EXPECT_TRUE(gives(Schedule::step(2, 0.25), {8, 8, 2, 2, 0.5}));
  EXPECT_TRUE(gives(Schedule::exponential(0.5), {8, 4, 2}));
  EXPECT_TRUE(gives(Schedule::cosine(3, 4), {8, 7, 5, 4, 4}));
  EXPECT_TRUE(gives(Schedule::warmup(4, Schedule::exponential(0.5)), {2, 4, 6, 8, 8, 4}));
  EXPECT_TRUE(gives(Schedule::exponential(0.5).starting_at(2), {8, 8, 8, 4}));
  EXPECT_TRUE(
      gives(Schedule::from_function([](double lr, std::int64_t t) { return lr - t; }), {8, 7}));
}

TEST(Schedule, IsRebuiltFromItsConfigUnlessItIsCode) {
  const Schedule cosine = Schedule::cosine(5, 1);
  for (const Schedule& schedule :
       {Schedule::constant(), Schedule::inverse_time(0.5), Schedule::step(2, 0.25),
        Schedule::exponential(0.5).by_epoch(3), Schedule::warmup(2, cosine.by_epoch(2)),
        Schedule::warmup(2, cosine).by_epoch(2).starting_at(3),
        make_schedule({{"type", "cosine"}, {"warmup_steps", 2}}, {3, 9})}) {
    const Schedule rebuilt = Schedule::from_config(schedule.config());
    EXPECT_EQ(rebuilt.config(), schedule.config());
    for (int t = 0; t < 12; ++t) EXPECT_EQ(rebuilt(8, t), schedule(8, t)) << schedule.config();
  }
  const Schedule own = Schedule::from_function([](double lr, std::int64_t) { return lr; });
  EXPECT_EQ(Schedule::warmup(2, own.by_epoch(2)).config(), Config());
}

TEST(Schedule, ChangesAtTheFirstStepOfEachEpoch) {
  const Schedule epochs([](const Tensor& /*lr*/, const Tensor& t) { return t; });
  for (const std::int64_t length : {1, 3, 49, 1875}) {
    for (const std::int64_t epoch : {1, 7, 1000000}) {
      EXPECT_EQ(epochs.by_epoch(length)(1, epoch * length - 1), epoch - 1);
      EXPECT_EQ(epochs.by_epoch(length)(1, epoch * length), epoch);
    }
  }
}

TEST(MakeSchedule, CountsEpochsUnlessToldSteps) {
  const RunLength run{.steps_per_epoch = 2, .total_steps = 6};
  const auto make = [&](const Config& config) { return make_schedule(config, run); };
  EXPECT_TRUE(gives(make("constant"), {8, 8, 8}));
  EXPECT_TRUE(gives(make({{"type", "cosine"}, {"unit", "epoch"}}), {8, 8, 6, 6, 2, 2}));
  EXPECT_TRUE(gives(make({{"type", "cosine"}, {"t_max", 3}}), {8, 8, 6, 6, 2, 2}));
  EXPECT_TRUE(gives(make({{"type", "cosine"}, {"unit", "step"}, {"warmup_steps", 3}}),
                    {8. / 3, 16. / 3, 8, 8, 6, 2}));
  EXPECT_TRUE(gives(make({{"type", "warmup"}, {"warmup_steps", 2}}), {4, 8, 8}));
  EXPECT_TRUE(gives(make({{"type", "inverse_time"}, {"rate", 1}}), {8, 8, 4}));
  EXPECT_TRUE(gives(make({{"type", "exponential"}, {"gamma", 0.5}, {"unit", "step"}}), {8, 4}));
  EXPECT_TRUE(gives(make({{"type", "step"}, {"step_size", 2}}), {8, 8, 8, 8, 0.8}));
}

TEST(MakeSchedule, ACosineThatSpansTheRunFallsWithEachStep) {
  for (const std::int64_t steps_per_epoch : {1, 2, 3}) {
    EXPECT_TRUE(gives(make_schedule("cosine", {steps_per_epoch, 3}), {8, 6, 2, 0}));
  }
}

TEST(MakeSchedule, RefusesImpossibleOptions) {
  EXPECT_TRUE(fails([] { make_schedule("cosin"); }, {"schedule type", "did you mean 'cosine'"}));
  EXPECT_TRUE(fails([] { make_schedule("cosine"); }, {"cosine: 't_max' is missing"}));
  EXPECT_TRUE(fails([] { make_schedule("warmup"); }, {"'warmup_steps' is missing"}));
  EXPECT_TRUE(fails(
      [] {
        make_schedule({{"type", "constant"}, {"unit", "steps"}});
      },
      {"did you mean 'step'"}));
  EXPECT_TRUE(fails([] { Schedule::inverse_time(-1); }, {"'rate' must be at least 0, not -1"}));
  EXPECT_TRUE(fails([] { Schedule::step(0); }, {"'step_size' must be at least 1"}));
  EXPECT_TRUE(fails([] { Schedule::exponential(0); }, {"'gamma' must be above 0"}));
  EXPECT_TRUE(fails([] { Schedule::warmup(-1); }, {"'warmup_steps' must be at least 0"}));
}

}  // namespace
}  // namespace glia::optim
