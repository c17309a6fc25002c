#include "dist/ranks.hpp"

#include <fmt/format.h>

namespace glia::test {

void on_ranks(int count, const std::function<void(const dist::Communicator&)>& check) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  SCOPED_TRACE(fmt::format("rank {} of {}", rank, count));
  MPI_Comm some = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank < count ? 0 : MPI_UNDEFINED, rank, &some);
  if (rank < count) {
    const dist::Communicator ranks = mpi::communicator(some);
    MPI_Comm_free(&some);  // Glia has its own.
    check(ranks);
  }
  mpi::world().barrier();  // This one yields the core while it waits.
}

void expect_near(const Tensor& actual, const Tensor& expected, double tolerance) {
  EXPECT_TRUE(near(actual, expected, tolerance));
}

void expect_holds(const Tensor& actual, const std::vector<double>& expected) {
  EXPECT_TRUE(holds(actual, expected));
}

void expect_failure(const std::function<void()>& action, const std::vector<std::string>& parts) {
  const ::testing::AssertionResult outcome = fails(action, parts);
  EXPECT_TRUE(outcome);
}

void expect_same_state(const nn::State& actual, const nn::State& expected, double tolerance) {
  EXPECT_FALSE(actual.tensors.empty());
  for (const auto& [name, values] : actual.tensors) {
    EXPECT_TRUE(near(values, expected.tensors[name], tolerance)) << name;
  }
}

void expect_same_history(const History& actual, const History& expected, double tolerance) {
  expect_near(tensor(actual.batch_losses), tensor(expected.batch_losses), tolerance);
  EXPECT_EQ(actual.timing.samples, expected.timing.samples);
  EXPECT_EQ(actual.epochs.size(), expected.epochs.size());
  for (std::size_t i = 0; i < std::min(actual.epochs.size(), expected.epochs.size()); ++i) {
    const EpochResult &epoch = actual.epochs[i], &wanted = expected.epochs[i];
    EXPECT_NEAR(epoch.train_loss, wanted.train_loss, tolerance);
    EXPECT_NEAR(epoch.val_loss.value_or(-1), wanted.val_loss.value_or(-1), tolerance);
    for (const auto& [name, value] : wanted.metrics)
      expect_near(epoch.metrics[name], value, tolerance);
  }
}

Tensor own_rows(const Tensor& whole, const Shape& sizes, const dist::Communicator& ranks) {
  return split(whole, sizes)[ranks.rank()];
}

}  // namespace glia::test

/// As a host program would, this keeps MPI's lifetime to itself.
int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  ::testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(catch_exceptions, false);
  const int status = RUN_ALL_TESTS();
  return MPI_Finalize() == MPI_SUCCESS ? status : 1;
}
