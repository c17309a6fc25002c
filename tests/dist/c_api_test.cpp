#include <glia/mpi.h>

#include "c/models.hpp"
#include "dist/ranks.hpp"

namespace glia::test {
namespace {

TEST(CApi, RanksWithUnevenSamplesTrainAsOneProcessDoes) {
  const int rank = mpi::world().rank();
  const Flow all(20);
  const auto learn = [&](const ModelPointer& model, std::int64_t first, std::int64_t count) {
    const glia_array in{nullptr, all.inputs.data() + 3 * first, GLIA_FLOAT64, count, 3};
    const glia_array wanted{nullptr, all.targets.data() + 2 * first, GLIA_FLOAT64, count, 2};
    EXPECT_TRUE(succeeds(glia_fit_normalization(model.get(), &in, 1, &wanted, 1)));
    double loss = 0;
    for (int step = 0; step < 3; ++step)
      EXPECT_TRUE(succeeds(glia_train_step(model.get(), &in, 1, &wanted, 1, &loss)));
    return loss;
  };
  const ModelPointer alone = made_by(glia_create, description);
  const double expected = learn(alone, 0, 20);

  std::string own = description;
  if (rank == 1) own.insert(own.find("[model]"), "normalize = 'none'\n");
  const ModelPointer model = made_by(glia_create, own);
  const std::vector<double> other(98, 1);
  if (rank > 0) glia_set_parameters(model.get(), other.data(), GLIA_FLOAT64, 98);
  EXPECT_TRUE(succeeds(glia_set_communicator(model.get(), MPI_COMM_WORLD)));
  EXPECT_TRUE(is_refused(
      glia_train_step(model.get(), &all.in, 1, rank == 2 ? &all.in : &all.wanted, 1, nullptr),
      "rank 2: the target has"));
  constexpr std::int64_t starts[] = {0, 11, 11, 12, 20};
  EXPECT_NEAR(learn(model, starts[rank], starts[rank + 1] - starts[rank]), expected, 1e-10);
  expect_near(predicted(model, all), predicted(alone, all), 1e-10);
  std::vector<std::int32_t> flags(20);
  glia_in_range(model.get(), &all.in, 1, flags.data(), 20);
  EXPECT_EQ(flags, std::vector(20, 1));
}

TEST(CApi, AWrongCommunicatorOrOneNullModelIsRefusedOnAllRanks) {
  const int rank = mpi::world().rank();
  const ModelPointer model = made_by(glia_create, description);
  EXPECT_TRUE(is_refused(glia_set_communicator(model.get(), MPI_COMM_NULL), "MPI_COMM_NULL"));
  MPI_Comm half = MPI_COMM_NULL, between = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &between);
  EXPECT_TRUE(is_refused(glia_set_communicator(model.get(), between), "intercommunicator"));
  MPI_Comm_free(&between);
  MPI_Comm_free(&half);
  EXPECT_TRUE(is_refused(glia_set_communicator(rank == 2 ? nullptr : model.get(), MPI_COMM_WORLD),
                         "rank 2: 'model' is null"));
  EXPECT_TRUE(succeeds(glia_set_communicator(model.get(), MPI_COMM_WORLD)));
}

}  // namespace
}  // namespace glia::test
