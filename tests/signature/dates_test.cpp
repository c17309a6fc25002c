#include "signature/dates.hpp"

#include "support/expect.hpp"

namespace glia::test {
namespace {

TEST(TimeScale, GivesTheDatesOfCftime) {
  struct Case {
    const char *units, *calendar;
    double time;
    const char* date;
  };
  // From cftime.num2date.
  const std::vector<Case> cases{
      {"days since 0001-01-01", "standard", 730120.25, "1999-12-31 06:00:00"},
      {"hours since 1-1-1 00:00:0.0", "gregorian", 17540304, "2001-12-26"},
      {"days since 0001-01-01", "proleptic_gregorian", 730120.25, "2000-01-02 06:00:00"},
      {"days since 1582-10-01", "standard", 4, "1582-10-15"},
      {"days since 1582-10-20", "standard", -6, "1582-10-04"},
      {"days since 1900-02-28", "julian", 1, "1900-02-29"},
      {"days since 1900-02-28", "standard", 1, "1900-03-01"},
      {"days since 1850-01-01", "noleap", 54809.5, "2000-03-01 12:00:00"},
      {"days since 1850-01-01", "365_day", -400, "1848-11-27"},
      {"days since 1850-01-01", "all_leap", 54959, "2000-02-29"},
      {"days since 1850-01-01", "360_day", 54059.75, "2000-02-30 18:00:00"},
      {"seconds since 1970-01-01T00:00:00Z", "standard", 1709210096, "2024-02-29 12:34:56"},
      {"minutes since 2000-01-01 06:00:00 UTC", "standard", -361, "1999-12-31 23:59:00"},
      {"hours since 2000-01-01 00:00:00 -06:00", "standard", 1, "2000-01-01 07:00:00"},
      {"days since -4713-01-01 12:00", "standard", 2451545, "2000-01-01 12:00:00"},
  };
  for (const auto& [units, calendar, time, date] : cases) {
    const TimeScale scale = TimeScale::of(units, calendar).value();
    EXPECT_EQ(scale.date_of(time), date) << units << ' ' << calendar;
    EXPECT_EQ(scale.span_of(date).first, time) << units << ' ' << calendar;
  }
}

TEST(TimeScale, KnowsTheLengthsOfMonthsAndWhichDaysExist) {
  const auto days_in = [](const char* calendar, const char* date) {
    const auto [first, next] = TimeScale::of("days since 2000-1-1", calendar).value().span_of(date);
    return next - first;
  };
  EXPECT_EQ(days_in("", "2000-02"), 29);
  EXPECT_EQ(days_in("noleap", "2000-02"), 28);
  EXPECT_EQ(days_in("360_day", "2000-02"), 30);
  EXPECT_EQ(days_in("360_day", "2000-12"), 30);
  EXPECT_EQ(days_in("standard", "1582"), 355);
  EXPECT_EQ(days_in("standard", "1582-10-04"), 1);
  EXPECT_NEAR(days_in("standard", "2001-12-31T18"), 1.0 / 24, 1e-12);
  EXPECT_TRUE(fails([&] { days_in("noleap", "2000-02-29"); }, {"2000-02-29", "no date"}));
  EXPECT_TRUE(fails([&] { days_in("360_day", "2000-01-31"); }, {"no date"}));
  EXPECT_TRUE(fails([&] { days_in("standard", "1582-10-10"); }, {"no date"}));
  EXPECT_TRUE(fails([&] { days_in("standard", "20010331"); }, {"write it as 2001-03-31"}));
  EXPECT_FALSE(TimeScale::of("days since 20000101"));
  EXPECT_FALSE(TimeScale::of("months since 2000-1-1"));
  EXPECT_FALSE(TimeScale::of("days since 2000-1-1", "martian"));
}

}  // namespace
}  // namespace glia::test
