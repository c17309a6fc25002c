#include "dist/mpi/transport.hpp"
#include "dist/ranks.hpp"

#include <cmath>
#include <sstream>
#include <thread>

namespace glia::test {
namespace {

using dist::Communicator;

TEST(Collectives, ReduceEveryDType) {
  on_ranks(3, [](const Communicator& ranks) {
    for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int64,
                              DType::int32, DType::uint8}) {
      const Tensor own = tensor({1 + ranks.rank(), 7 - 2 * ranks.rank()}).to(dtype);
      expect_near(ranks.sum(own), tensor({6, 15}).to(dtype));
      expect_near(ranks.sum_async(own).wait(), tensor({6, 15}).to(dtype));
      expect_near(ranks.min(own), tensor({1, 3}).to(dtype));
      expect_near(ranks.max(own), tensor({3, 7}).to(dtype));
    }
    expect_holds(ranks.mean(scalar(ranks.rank())), {1});
    expect_holds(ranks.max(scalar(ranks.rank()) == 2), {1});
    expect_near(ranks.sum(zeros({0, 3})), zeros({0, 3}));
    expect_near(ranks.sum(transpose(numbers({2, 3}))), 3 * transpose(numbers({2, 3})), 1e-15);
    expect_failure([&] { ranks.sum(scalar(1) == 1); }, {"cannot add bools"});
  });
}

TEST(Collectives, KeepNaNAndWrapBytesAtAnyLength) {
  on_ranks(3, [](const Communicator& ranks) {
    for (const std::int64_t length : {1, 7, 200}) {
      // Each rank has NaN at other places, and none at every fourth.
      const Tensor places = arange(length).to(DType::float32);
      const Tensor own = where(mod(places, 4) == ranks.rank(), NAN, places + ranks.rank());
      const auto ends = [&](const Tensor& x) { return stack({ranks.min(x), ranks.max(x)}); };
      const Tensor expected = where(mod(places, 4) == 3, stack({places, places + 2}), -1);
      for (const Tensor& found : {ends(own), compile(ends)(own)})
        expect_near(where(isnan(found), -1, found), expected);

      const Tensor bytes = full({length}, 100, DType::uint8);
      expect_near(ranks.sum(bytes), full({length}, 44, DType::uint8));
      expect_near(ranks.sum_async(bytes).wait(), bytes + bytes + bytes);
    }
  });
}

TEST(Collectives, OneProcessNeedsNoMpi) {
  const Communicator alone;
  const Tensor x = numbers({2, 3});
  for (const Tensor& same :
       {alone.sum(x), alone.mean(x), alone.all_gather(x), alone.broadcast(x),
        alone.shift(x, 1, true), alone.gather(x)[0], alone.mean_async(x).wait(),
        alone.all_gather_async(x).wait(), alone.split(3).max(x)}) {
    expect_near(same, x);
  }
  expect_near(alone.shift(x, 1), zeros_like(x));
  expect_failure([&] { alone.send(x, 1); }, {"no rank 1 among 1"});
  expect_failure([&] { alone.receive(0); }, {"rank 0 is this one"});
}

TEST(Collectives, ReceiversNeedNotKnowTheType) {
  on_ranks(3, [](const Communicator& ranks) {
    const auto of_rank = [](int rank) { return numbers({rank, 2}, rank); };
    expect_near(ranks.broadcast(ranks.rank() == 2 ? of_rank(2) : Tensor(), 2), of_rank(2));
    const TensorMap named{{"é", of_rank(1)}, {"flags", arange(3) > 0}};
    const TensorMap copy = ranks.broadcast(ranks.is_root() ? named : TensorMap());
    EXPECT_EQ(copy.names(), named.names());
    expect_near(copy["flags"], named["flags"]);

    const std::vector<Tensor> all = ranks.gather(of_rank(ranks.rank()), 1);
    EXPECT_EQ(all.size(), ranks.rank() == 1 ? 3 : 0);
    for (int rank = 0; rank < std::ssize(all); ++rank) expect_near(all[rank], of_rank(rank));

    if (ranks.is_root()) ranks.send(arange(5), 2, 9999);
    if (ranks.rank() == 2) expect_near(ranks.receive(0, 9999), arange(5));
    expect_failure([&] { ranks.broadcast(scalar(0), 3); }, {"no rank 3 among 3"});
    expect_failure([&] { ranks.send(scalar(0), (ranks.rank() + 1) % 3, -1); }, {"tag", "-1"});
  });
}

TEST(Transfers, ArriveInOrderWhicheverIsAwaitedFirst) {
  on_ranks(2, [](const Communicator& ranks) {
    const std::vector<Tensor> sent{numbers({300, 300}), arange(3), numbers({0}), numbers({2}, 2)};
    const int other = 1 - ranks.rank();
    std::vector<dist::Transfer> arriving;
    for (std::size_t i = 0; i < sent.size(); ++i) {
      arriving.push_back(ranks.receive_async(
          other, {.type = i % 2 == 1 ? std::optional(sent[i].type()) : std::nullopt}));
    }
    for (const Tensor& x : sent) ranks.send_async(x, other);
    for (std::size_t i = sent.size(); i-- > 0;) expect_near(arriving[i].wait(), sent[i]);
    ranks.wait_all();
  });
}

TEST(Transfers, PinTheirBuffersAndCallBack) {
  on_ranks(2, [](const Communicator& ranks) {
    std::vector<double> host(100'000, 1);
    Tensor own = ones({100'000}, DType::float64);
    std::vector<double> totals;
    const auto note = [&](const Tensor& result) { totals.push_back(sum(result).item<double>()); };
    ranks.sum_async(wrap(host.data(), {100'000}), note);
    ranks.all_gather_async(own, [&](const Tensor& all) { ranks.broadcast_async(all, 1, note); });
    std::ranges::fill(host, 0);
    std::ranges::fill(own.write<double>(), 0);
    ranks.wait_all();
    EXPECT_EQ(totals, std::vector({2e5, 2e5}));
  });
}

TEST(Transfers, LongOnesGoInPieces) {
  const Communicator ranks(mpi::make_transport(MPI_COMM_WORLD, {.piece_bytes = 64}));
  const Tensor whole = numbers({23, 3});
  const Shape sizes{11, 0, 3, 9};
  expect_near(ranks.sum(whole), 4 * whole, 1e-15);
  expect_near(ranks.broadcast(whole * ranks.rank(), 1), whole);
  expect_near(ranks.all_gather(own_rows(whole, sizes, ranks), 0, sizes), whole);
  expect_near(ranks.shift(whole * ranks.rank(), 1, true), whole * ((ranks.rank() + 3) % 4));
}

TEST(LargeTransfers, ExceedWhatMpiCanCount) {
  const std::int64_t count = (std::int64_t{1} << 31) + 5;
  Tensor own = ones({count}, DType::uint8);
  own.write<std::uint8_t>()[count - 1] = 20;
  const Tensor total = mpi::world().sum(own);
  expect_holds(slice(total, 0, count - 7, count), {2, 2, 2, 2, 2, 2, 40});
  expect_holds(min(total), {2});
}

TEST(Collectives, GradientsAreThoseOfAllRanksLosses) {
  on_ranks(3, [](const Communicator& ranks) {
    const Shape sizes{2, 0, 3};
    const Tensor whole = watch(numbers({5, 2})), weights = numbers({3, 5, 2}, 2);
    Tensor total = scalar(0, DType::float64);
    for (int rank = 0; rank < 3; ++rank) total += sum(sin(whole * sum(whole)) * weights[rank]);
    const Tensor slope = grad(total, whole);
    const Tensor curvature = grad(sum(square(slope)), whole);

    const auto derivatives = [&](Tensor own) {
      own = watch(own);
      const Tensor all = transpose(ranks.all_gather(transpose(own), 1, sizes));
      const Tensor first = grad(sum(sin(all * ranks.sum(sum(own))) * weights[ranks.rank()]), own);
      return std::pair(first, grad(sum(square(first)), own));
    };
    const Tensor own = detach(own_rows(whole, sizes, ranks));
    for (const auto& [first, second] : {derivatives(own), compile(derivatives)(own)}) {
      expect_near(first, own_rows(slope, sizes, ranks), 1e-12);
      expect_near(second, own_rows(curvature, sizes, ranks), 1e-12);
    }
  });
}

TEST(Collectives, AreNeitherDroppedNorMergedInAPlan) {
  on_ranks(2, [](const Communicator& ranks) {
    const ContextScope threads({.threads = 3});
    const auto step = compile([&](const Tensor& x) {
      const Tensor unused_on_root = ranks.sum(exp(x));
      const Tensor twin_on_root = ranks.sum(ranks.is_root() ? exp(x) : x);
      return ranks.is_root() ? twin_on_root : unused_on_root + twin_on_root;
    });
    const Tensor x = numbers({400, 400});
    for (int call = 0; call < 3; ++call) {
      expect_near(step(x), (ranks.is_root() ? 1 : 3) * exp(x) + x, 1e-14);
    }
    const PlanReport timed = step.profile(2, x);
    EXPECT_EQ(std::ranges::count(timed.kernels, "wait", &KernelReport::name), 2);
    expect_failure([&] { compile([&] { ranks.barrier(); })(); }, {"cannot be compiled"});
  });
}

TEST(Grid, ArrangesTheRanks) {
  on_ranks(4, [](const Communicator& world) {
    const auto report = [](const dist::Grid& grid) { return (std::ostringstream() << grid).str(); };
    const auto members = [&](const Communicator& part) {
      return part.all_gather(tensor({world.rank()}));
    };
    const double rank = world.rank(), pair = world.rank() & 2, parity = world.rank() & 1;
    const dist::Grid mixed(world, 2);
    expect_holds(members(mixed.pipeline()), {pair, pair + 1});
    expect_holds(members(mixed.data()), {parity, parity + 2});
    expect_holds(members(mixed.node()), {0, 1, 2, 3});
    expect_holds(members(dist::Grid::by_node(world).data()), {rank});

    // The pipelines are 0, 3 and 1, 2, and both stages must count them in that order.
    const auto nested = dist::Grid::by_colour(world, rank == 0 || rank == 3 ? 7 : 5);
    expect_holds(members(nested.data()), rank < 2 ? std::vector{0.0, 1.0} : std::vector{3.0, 2.0});
    EXPECT_EQ(report(nested),
              "4 ranks on 1 node, as 2 pipelines of 2 stages\n"
              "pipeline 0: ranks 0, 3 on nodes 0, 0\npipeline 1: ranks 1, 2 on nodes 0, 0\n");
    const dist::Grid plain(world);
    EXPECT_EQ(report(plain), "4 ranks on 1 node, data-parallel\n");

    expect_failure([&] { dist::Grid(world, 3); }, {"3 pipeline stages", "not 4"});
    expect_failure([&] { dist::Grid::by_colour(world, world.is_root()); }, {"1 stage", "3 stages"});
  });
}

TEST(Host, HasNoMoreThreadsThanProcessorsOrRanks) {
  const int threads = mpi::world().sum(scalar(thread_count())).item<int>();
  EXPECT_LE(threads, std::max(4U, std::thread::hardware_concurrency()));
}

TEST(Host, KeepsItsCommunicatorAndMpi) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  int heard = -1;
  MPI_Request anything = MPI_REQUEST_NULL;
  MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &anything);
  {
    const Communicator ranks = mpi::communicator(half);
    expect_holds(ranks.shift(scalar(rank), 1, true), {static_cast<double>(rank ^ 2)});
  }
  MPI_Send(&rank, 1, MPI_INT, 1 - rank / 2, 0, half);
  MPI_Wait(&anything, MPI_STATUS_IGNORE);
  EXPECT_EQ(heard, rank ^ 2);
  MPI_Comm_free(&half);
  expect_failure([&] { mpi::communicator(half); }, {"MPI_COMM_NULL"});
}

}  // namespace
}  // namespace glia::test
