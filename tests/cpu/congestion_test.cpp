#include "cpu/congestion.hpp"

#include <gtest/gtest.h>

namespace glia::test {
namespace {

using namespace std::chrono_literals;
constexpr cpu::Congestion::Clock::time_point noon(12h);

TEST(Congestion, IgnoresTheTimeToWakeAThread) {
  cpu::Congestion congestion;
  congestion.note(noon, 200us);
  EXPECT_FALSE(congestion.lasts(noon));
}

TEST(Congestion, LastsAsLongAsALoneDelay) {
  cpu::Congestion congestion;
  for (const auto now : {noon, noon + 1s}) {
    congestion.note(now, 4ms);
    EXPECT_TRUE(congestion.lasts(now + 3ms));
    EXPECT_FALSE(congestion.lasts(now + 4ms));
  }
}

TEST(Congestion, LastsLongerWhileDelaysRecurUpToHalfASecond) {
  cpu::Congestion congestion;
  auto now = noon;
  for (const auto pause : {4ms, 8ms, 16ms, 32ms, 64ms, 128ms, 256ms, 500ms, 500ms}) {
    congestion.note(now, 4ms);
    EXPECT_TRUE(congestion.lasts(now + pause - 1ms));
    EXPECT_FALSE(congestion.lasts(now + pause));
    now += pause + 5ms;
  }
}

}  // namespace
}  // namespace glia::test
