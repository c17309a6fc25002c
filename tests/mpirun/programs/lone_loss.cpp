// A user's mistake: only the rank that the argument names computes a loss.
#include <glia/dist/data_parallel.hpp>
#include <glia/mpi.hpp>
#include <glia/nn/linear.hpp>
#include <glia/nn/losses.hpp>
#include <glia/ops/creation.hpp>

#include <iostream>

int main(int /*argc*/, char** argv) try {
  using namespace glia;
  const dist::Communicator world = mpi::world();
  const dist::DataParallel together(nn::Linear(1, 1), world);
  if (std::to_string(world.rank()) == argv[1]) mse_loss(ones({1}), ones({1}));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
