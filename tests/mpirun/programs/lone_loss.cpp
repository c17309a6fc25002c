// One rank does something by itself. The arguments are that rank, and "loss", "fork" or "exit".
#include <glia/dist/data_parallel.hpp>
#include <glia/mpi.hpp>
#include <glia/nn/linear.hpp>
#include <glia/nn/losses.hpp>
#include <glia/ops/creation.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

int main(int /*argc*/, char** argv) try {
  using namespace glia;
  const dist::Communicator world = mpi::world(), part = world.split(0);
  const dist::DataParallel together(nn::Linear(1, 1), world);
  const std::string action = argv[2];
  const bool acts = std::to_string(world.rank()) == argv[1];
  if (acts && action == "exit") return 3;
  if (acts && action == "loss") mse_loss(ones({1}), ones({1}));
  if (action != "fork") return 0;
  for (const int status : {0, 3}) {
    if (acts && fork() == 0) return status;
    if (int ended = 0; acts && (wait(&ended) < 0 || ended != W_EXITCODE(status, 0))) return 1;
    part.barrier();
    world.barrier();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
