#include <glia/forecast.hpp>
#include <glia/job.hpp>
#include <glia/ops.hpp>

#include <gtest/gtest.h>

#include <cstdlib>

#include "support/scratch.hpp"

namespace glia::test {
namespace {

#ifdef GLIA_WITH_HDF5

TEST(ChannelExample, ForecastsBetterThanPersistence) {
  const Scratch scratch;
  const std::string command = "'" EXAMPLES_DIR "/channel' '" + scratch.path() + "' 4";
  ASSERT_EQ(std::system(command.c_str()), 0);
  const Config job = read_job("../../examples/channel.toml",
                              {"train.epochs=12", "train.lr=1e-2", "rollout.steps={1=1, 10=3}"});
  const Predictor model(run_job(job, {.base = scratch.path()}).model);
  const std::string truth = scratch.path("channel_truth.nc"), out = scratch.path("forecast.nc");
  EXPECT_EQ(forecast_files(model, {truth}, {{.out = out}, 4}).not_finite, 0);
  const Tensor heights = read_array(truth, "height");
  const auto error_of = [&](const Tensor& guess) {
    return norm(guess - select(heights, 1, 4)).item<double>();
  };
  EXPECT_LT(error_of(select(read_array(out, "height"), 1, 3)), error_of(select(heights, 1, 0)) / 2);
}

#endif

}  // namespace
}  // namespace glia::test
