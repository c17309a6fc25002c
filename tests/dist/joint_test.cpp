// Derivatives and random numbers in a loop of one's own, against those of one process.
#include "dist/ranks.hpp"

#include <fmt/format.h>

#include <random>

namespace glia::test {
namespace {

using dist::Communicator;
using dist::DataParallel;

/// The model is 3 x, and the samples are 1 to 4.
struct Line {
  Line(const Communicator& ranks, const Shape& sizes)
      : x(own_rows(tensor({1.0, 2.0, 3.0, 4.0}, {4, 1}).to(DType::float64), sizes, ranks)),
        together(model, ranks) {
    model.to(DType::float64);
    model.weight.assign(full({1, 1}, 3, DType::float64));
  }

  nn::Linear model{1, 1, {.bias = false}};
  Tensor x;
  DataParallel together;
};

void expect_both_ways(const std::function<Tensor()>& function, const Tensor& expected) {
  expect_near(flatten(function()), flatten(expected).to(DType::float64), 1e-12);
  expect_near(flatten(compile(function)()), flatten(expected).to(DType::float64), 1e-12);
}

TEST(Joint, ALossHasOneProcessesDerivativesByAnything) {
  on_ranks(3, [](const Communicator& ranks) {
    const Shape sizes{1, 3, 0};
    const Line line(ranks, sizes);
    const Parameter& w = line.model.weight;
    const auto loss = [&](const Tensor& x) { return mse_loss(line.model(x), zeros_like(x)); };
    expect_both_ways(
        [&] {
          const Tensor x = watch(line.x);
          return grad(loss(x), x);
        },
        4.5 * line.x);
    expect_both_ways(
        [&] {
          const Tensor x = watch(line.x);
          return concat(grad(loss(x), {w, x}));
        },
        concat({full({1, 1}, 45, DType::float64), 4.5 * line.x}));
    expect_both_ways([&] { return vjp(loss(line.x), w, scalar(2, DType::float64)); }, scalar(90));
    expect_both_ways([&] { return jvp(loss(line.x), w, ones_like(w)); }, scalar(45));
    expect_both_ways([&] { return grad(sum(grad(loss(line.x), w)), w); }, scalar(15));
    expect_both_ways(
        [&] {
          const Tensor doubled = 2 * w;
          return grad(mse_loss(line.x * doubled, zeros_like(line.x)), doubled);
        },
        scalar(90));
    const Tensor x = watch(line.x);
    expect_near(grad(compile(loss)(x), x), 4.5 * line.x, 1e-12);
    // This one involves no other rank.
    if (ranks.is_root()) expect_holds(grad(sum(line.model(x)), x), {3});
  });
}

TEST(Joint, LoopsAndSolversHaveOneProcessesGradient) {
  on_ranks(3, [](const Communicator& ranks) {
    const Line line(ranks, {1, 3, 0});
    const auto slope_of = [&](const Tensor& y) {
      return grad(mse_loss(y, zeros_like(y)), line.model.weight);
    };
    // The mean of the squared samples is 7.5.
    const auto growth = [&](const Tensor& y) { return y + 1e-4 * line.model(y); };
    expect_near(flatten(slope_of(scan(growth, line.x, 3000))),
                tensor({4.5 * std::pow(1.0003, 5999)}), 1e-10);
    const auto rate = [&](const Tensor& /*t*/, const Tensor& y) { return line.model(y); };
    const Tensor flow = odeint(rate, line.x, tensor({0.0, 0.1}), {.rtol = 1e-11, .atol = 0})[1];
    expect_near(flatten(slope_of(flow)), tensor({1.5 * std::exp(0.6)}), 1e-9);
  });
}

TEST(Joint, ReductionsOverSamplesInLoopsAndFactorsAreRefused) {
  on_ranks(2, [](const Communicator& ranks) {
    const Line line(ranks, {2, 2});
    const auto refuses = [&](const std::function<Tensor(const Tensor&)>& f) {
      const auto step = compile([&](const Tensor& x) {
        const Tensor y = f(line.model(x));
        return grad(mse_loss(y, zeros_like(y)), line.model.weight);
      });
      return fails([&] { step(line.x); }, {"ranks"});
    };
    EXPECT_TRUE(refuses([](const Tensor& y) {
      const auto body = [&](const Tensor& h) { return 0.5 * (h - max(h, 0)) + y; };
      return scan(body, zeros(y.shape(), y.dtype()), 3000);
    }));
    EXPECT_TRUE(refuses([&](const Tensor& y) {
      return cond(
          sum(line.model.weight) > 0, [&] { return y - max(y, 0); }, [&] { return y; });
    }));
    EXPECT_TRUE(refuses([](const Tensor& y) { return y * linalg::svdvals(y); }));
  });
}

TEST(Joint, ASummedPenaltyCountsOnceAndSummedSamplesAll) {
  on_ranks(2, [](const Communicator& ranks) {
    const Line line(ranks, {2, 2});
    const Parameter& w = line.model.weight;
    const auto expect_sum = [&](const std::function<Tensor()>& errors, int value, int slope) {
      expect_both_ways(
          [&] {
            const Tensor e = errors();
            const Tensor total = mse_loss(e, zeros_like(e), {.reduction = Reduction::sum});
            return stack({total, sum(grad(total, w))});
          },
          tensor({value, slope}));
    };
    const Tensor prior = ones_like(w);
    expect_sum([&] { return w - prior; }, 4, 4);
    expect_sum([&] { return line.model(line.x); }, 270, 180);
    expect_sum([&] { return w - prior * ranks.rank(); }, 13, 10);
    // Equal sums of other points are no penalty, but equal points could be meant either way.
    expect_sum([&] { return line.model(line.x) - 3 * line.x + 1; }, 4, 20);
    expect_failure(
        [&] {
          expect_sum([&] { return line.model(ones({1, 1}, DType::float64)); }, 9, 6);
        },
        {"the same points", "plain `sum`"});
  });
}

TEST(Joint, APlainReductionIsRightOrRefused) {
  using Reduce = std::function<Tensor(const Tensor&)>;
  const auto gradient = [](const Line& line, const Reduce& reduce) {
    const Parameter& w = line.model.weight;
    return grad(reduce(square(line.model(line.x))) + sum(square(w)), w);
  };
  on_ranks(2, [&](const Communicator& ranks) {
    for (const Shape& sizes : {Shape{2, 2}, Shape{1, 3}, Shape{4, 0}}) {
      const Line line(ranks, sizes);
      for (const Reduce& reduce :
           std::vector<Reduce>{[](const Tensor& e) { return mean(e); },
                               [](const Tensor& e) { return mean(mean(e, 0)); },
                               [](const Tensor& e) { return sum(mean(e, 0)); },
                               [](const Tensor& e) { return square(sqrt(mean(e))); },
                               [](const Tensor& e) {
                                 return mean(stack({mean(e / 2), 1.5 * mean(e)}));
                               },
                               [](const Tensor& e) {
                                 return mean(mean(stack({e, e}), 0));
                               },
                               compile([](const Tensor& e) { return mean(e); })}) {
        expect_both_ways([&] { return gradient(line, reduce); }, scalar(51));
      }
      for (const Reduce& reduce : std::vector<Reduce>{
               [](const Tensor& e) { return sum(e); }, [](const Tensor& e) { return variance(e); },
               compile([](const Tensor& e) { return 2 * mean(e); })}) {
        expect_failure([&] { gradient(line, reduce); }, {"do not add up", "LossTerm"});
      }
    }
    const Line even(ranks, {2, 2});
    expect_failure([&] { gradient(even, [](const Tensor& e) { return max(e); }); }, {"not add up"});
    // Each sample may be sorted or accumulated by itself, but a share of the samples may not.
    for (const auto& along : std::vector<std::function<Tensor(const Tensor&, int)>>{
             [](const Tensor&e, int axis) { return sort(e, axis); },
             [](const Tensor&e, int axis) { return topk(e, 1, axis).values; },
             [](const Tensor&e, int axis) { return cumsum(e, axis); },
             [](const Tensor&e, int axis) { return cumprod(e, axis); },
             [](const Tensor&e, int axis) { return prod(e, axis); }}) {
      const auto slope = [&](int axis) {
        return gradient(even, [&](const Tensor& e) { return mean(along(e, axis)); });
      };
      expect_both_ways([&] { return slope(1); }, scalar(51));
      expect_failure([&] { slope(0); }, {"only this rank's share"});
    }
    expect_failure([&] { vjp(even.model(even.x), even.model.weight, even.x); }, {"dist::Alone"});
  });
}

TEST(Joint, TrainRefusesAnObjectiveThatIsNoMean) {
  on_ranks(2, [](const Communicator& ranks) {
    const Line line(ranks, {2, 2});
    const Tensor x = numbers({5, 1});
    const auto train_on = [&](const std::function<Tensor(const Tensor&)>& reduce) {
      const auto objective = [&](const Batch& batch) {
        return reduce(square(line.model(batch["inputs"])));
      };
      return train(line.model, Dataset(x, x), optim::SGD(line.model.parameters()),
                   {.objective = objective});
    };
    EXPECT_NEAR(train_on([](const Tensor& e) { return sum(e) / e.size(0); }).batch_losses[0],
                mean(square(3 * x)).item<double>(), 1e-12);
    expect_failure([&] { train_on([](const Tensor& e) { return sum(e); }); }, {"do not add up"});
  });
}

using Formula = std::function<Tensor(const nn::Module&, const Tensor& x, const Tensor& y)>;

enum class Way : std::uint8_t { eager, compiled, train, trainer };

/// The weights after a few steps. In `train`, the last batch has fewer samples than ranks.
Tensor weights_after(const Formula& formula, Way way, const Communicator& ranks,
                     const Shape& sizes) {
  manual_seed(3);
  const nn::Module model = nn::mlp({2, 4, 1}, nn::Tanh());
  model.to(DType::float64);
  const optim::SGD sgd(model.parameters(), {.lr = 0.02});
  const Batch all{{"x", numbers({13, 2})}, {"y", numbers({13, 1}, 2)}};
  const Batch own{{"x", own_rows(all["x"], sizes, ranks)}, {"y", own_rows(all["y"], sizes, ranks)}};
  const auto objective = [&](const Batch& batch) { return formula(model, batch["x"], batch["y"]); };
  if (way == Way::trainer) {
    Trainer trainer(model, sgd, {.objective = objective});
    trainer.distribute(ranks);
    trainer.step(own);
    return detach(model.flat_parameters()) + trainer.step(own).loss;
  }
  const DataParallel together(model, ranks);
  std::function<void(const Batch&)> step = [&](const Batch& batch) {
    sgd.step(grad(objective(batch), model.parameters()));
  };
  if (way == Way::compiled) step = compile(step);
  if (way == Way::train) {
    train(model, Dataset(all), sgd, {.batch_size = 11, .objective = objective, .seed = 1});
  } else {
    step(own);
  }
  return detach(model.flat_parameters());
}

constexpr std::array all_ways{Way::eager, Way::compiled, Way::train, Way::trainer};

TEST(Joint, AnObjectiveIsThatOfOneProcessOnAnyShares) {
  const Tensor edge = numbers({2, 2}, 3);
  const LossOptions summed{.reduction = Reduction::sum};
  const std::vector<Formula> formulas{
      [&](auto& m, auto& x, auto& y) { return mse_loss(m(x), y) + mse_loss(m(edge), m(edge * 2)); },
      [&](auto& m, auto& x, auto& y) {
        return mse_loss(m(x), y) + sum(square(m(edge) - mean(m(edge * 2))));
      },
      [&](auto& m, auto& x, auto& y) { return mse_loss(m(x) - mean(m(edge)), y); },
      [&](auto& m, auto& x, auto& y) {
        const Tensor w = m.parameters()[0];
        return mse_loss(m(x), y, summed) + l1_loss(w, zeros_like(w), summed) + sum(square(w));
      },
      [](auto& m, auto& x, auto& y) {
        const Tensor s = sum(m.parameters()[3]);
        return exp(-s) * sqrt(mean(square(m(x) - y))) + s;
      },
      [](auto& m, auto& x, auto& y) {
        return mse_loss(mean(stack({m(x), m(-x)}), 0), y) + mean(sum(square(x * m(x)), 1));
      },
      [](auto& m, auto& x, auto& y) {
        const Tensor thinned = dropout(m.parameters()[0], 0.5);
        return mse_loss(linear(linear(x, thinned), m.parameters()[2]), y);
      }};
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    for (const Way way : all_ways) {
      SCOPED_TRACE(fmt::format("formula {}, way {}", i, static_cast<int>(way)));
      on_ranks(3, [&](const Communicator& ranks) {
        const Tensor expected = weights_after(formulas[i], way, {}, {13});
        expect_near(weights_after(formulas[i], way, ranks, {0, 1, 12}), expected, 1e-12);
        if (way == Way::trainer)
          expect_near(weights_after(formulas[i], way, ranks, {2, 3, 8}), expected, 1e-12);
      });
    }
  }
}

TEST(Joint, AReductionOverAShareWithinALossIsRefused) {
  const std::vector<Formula> formulas{
      [](auto& m, auto& x, auto& y) { return mse_loss(m(x) - mean(m(x)), y); },
      [](auto& m, auto& x, auto& y) { return mse_loss(sum(m(x), 0), sum(y, 0)); },
      [](auto& m, auto& x, auto& y) { return mse_loss(m(x) / max(abs(y)), y); },
      [](auto& m, auto& x, auto& y) {
        return mse_loss(m(x), y, {.sample_weight = abs(y) / mean(abs(y))});
      },
      [](auto& m, auto& x, auto& y) { return mean(square(m(x) - mean(y, 0))); },
      [](auto& m, auto& x, auto& y) { return mse_loss(m(standardize(x, {0}).values), y); },
      [](auto& m, auto& x, auto& y) {
        return mse_loss(compile([](const Tensor& p) { return softmax(p, 0); })(m(x)), y);
      },
      [](auto& m, auto& x, auto&) {
        const Tensor points = watch(x);
        return mse_loss(grad(mean(m(points)), points), x);
      }};
  for (const Formula& formula : formulas) {
    for (const Way way : all_ways) {
      on_ranks(3, [&](const Communicator& ranks) {
        expect_failure(
            [&] {
              weights_after(formula, way, ranks, {4, 4, 5});
            },
            {"only this rank's share", "ranks.sum"});
      });
    }
  }
}

TEST(Joint, NoLayersOwnReductionPassesForOneOverSamples) {
  const auto gradients = [](std::size_t which, bool freezes, const Communicator& ranks,
                            const Shape& sizes) {
    manual_seed(1);
    const std::vector<nn::Module> layers{
        nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 4}),
        nn::Sequential{nn::SinusoidalPositions(), nn::DecoderBlock(4, 2), nn::RMSNorm(4)},
        nn::Sequential{nn::LSTM(4, 4), nn::GRU(4, 4), nn::LayerNorm(4)},
        nn::Sequential{nn::Conv1d(4, 4, 1, {.groups = 2}), nn::InstanceNorm(4), nn::Softmax(1)},
        nn::Sequential{nn::Upsample(2), nn::AvgPool1d(2), nn::ConvTranspose1d(4, 4, 1)},
        nn::Sequential{nn::Tanh(), nn::BatchNorm(4), nn::GroupNorm(2, 4), nn::ScaleShift(4)}};
    const nn::Sequential model{nn::Linear(4, 4), layers[which]};
    model.to(DType::float64);
    if (freezes) model.freeze("1.*");
    const DataParallel together(model, ranks);
    const Tensor labels = own_rows(Generator(1).integers(0, 4, {5, 4}), sizes, ranks);
    const auto pass = [&](const Tensor& inputs) {
      const Tensor x = watch(inputs), u = model(x), slopes = grad(sum(u * u), x);
      const Tensor loss =
          cross_entropy(u, labels, {.weight = numbers({4}) + 9, .label_smoothing = 0.1}) +
          mse_loss(softmax(slopes, 1), inputs) + mean(max(u, 2));
      return grad(loss, model.parameters()[0]);
    };
    const Tensor inputs = own_rows(numbers({5, 4, 4}), sizes, ranks);
    return concat({pass(inputs), compile(pass)(inputs)});
  };
  on_ranks(3, [&](const Communicator& ranks) {
    for (std::size_t which = 0; which < 6; ++which) {
      for (const bool freezes : {false, true}) {
        expect_near(gradients(which, freezes, ranks, {1, 0, 4}), gradients(which, freezes, {}, {5}),
                    1e-9);
      }
    }
  });
}

TEST(Joint, AMeanOfPaddedGraphsCountsTheirRealNodes) {
  on_ranks(2, [](const Communicator& ranks) {
    const auto gradient = [](const Communicator& some, const Shape& sizes) {
      manual_seed(1);
      const nn::GraphConv model(2, 3);
      model.to(DType::float64);
      const DataParallel together(model, some);
      std::vector<nn::Graph> graphs;
      for (const std::int64_t size : sizes)
        graphs.push_back({numbers({size, 2}), arange(size), flip(arange(size), 0)});
      const nn::Graph all = nn::collate(graphs).padded();
      const Tensor u = model.call({all.nodes, all.senders, all.receivers})[0];
      const Tensor pooled = all.pool_nodes(u, nn::Aggregation::mean);
      return grad(mean(square(u)) + mse_loss(pooled, ones_like(pooled)), model.parameters()[0]);
    };
    expect_near(gradient(ranks, {5 + ranks.rank()}), gradient({}, {5, 6}), 1e-12);
  });
}

TEST(Joint, ATrainerWeighsEachSetOfPointsByItsOwnCount) {
  on_ranks(3, [](const Communicator& ranks) {
    const auto step = [](const Communicator& some, const Shape& inner, const Shape& outer) {
      manual_seed(1);
      const nn::Module model = nn::Linear(2, 1);
      model.to(DType::float64);
      const auto objective = [&](const Batch& batch) {
        const Tensor &x = batch["x"], u = model(x);
        return mean(square(u - some.sum(sum(u)))) + mean(square(model(batch["edge"]) - 1)) +
               mse_loss(model(batch["edge"]), slice(batch["edge"], 1, 0, 1)) + sum(u) / x.size(0);
      };
      Trainer trainer(model, optim::SGD(model.parameters()), {.objective = objective});
      trainer.distribute(some);
      const double loss = trainer
                              .step({{"x", own_rows(numbers({6, 2}), inner, some)},
                                     {"edge", own_rows(numbers({7, 2}, 2), outer, some)}})
                              .loss;
      return detach(model.flat_parameters()) + loss;
    };
    expect_near(step(ranks, {0, 1, 5}, {5, 2, 0}), step({}, {6}, {7}), 1e-12);
  });
}

TEST(Joint, LbfgsAndAnAccumulatorKeepTheRanksTogether) {
  on_ranks(3, [](const Communicator& ranks) {
    const auto run = [](const Communicator& some, const Shape& first, const Shape& second) {
      manual_seed(1);
      const nn::Module model = nn::mlp({2, 4, 1}, nn::Tanh());
      model.to(DType::float64);
      const DataParallel together(model, some);
      const std::array batches{own_rows(numbers({9, 2}), first, some),
                               own_rows(numbers({4, 2}, 2), second, some)};
      const auto loss = [&](const Tensor& x) { return mean(square(model(x) - x)); };
      const optim::GradientAccumulator accumulator(model.parameters());
      for (const Tensor& x : batches) accumulator.add(grad(loss(x), model.parameters()), x.size(0));
      optim::SGD(model.parameters(), {.lr = 0.1}).step(accumulator.take());
      const optim::LBFGS lbfgs(model.parameters(), {.max_iter = 6});
      lbfgs.minimize([&] { return loss(batches[0]); });
      const auto own_loss = [&] {
        return std::pair(loss(batches[0]), grad(loss(batches[0]), model.parameters()));
      };
      if (some.size() > 1) expect_failure([&] { lbfgs.step(own_loss); }, {"different losses"});
      return detach(model.flat_parameters());
    };
    expect_near(run(ranks, {3, 3, 3}, {3, 1, 0}), run({}, {9}, {4}), 1e-9);
  });
}

TEST(Joint, DrawsAreThoseOfOneProcessAndWeightsStayAlike) {
  on_ranks(3, [](const Communicator& ranks) {
    const Shape sizes{2, 0, 3};
    const auto draw = [](std::int64_t rows) {
      return concat(
          {randn({rows, 2}), rand({rows, 1}), randint(0, 99, {rows, 1}).to(DType::float32)}, 1);
    };
    const auto make = [] {
      const nn::Sequential model{nn::Embedding(3, 4), nn::DecoderBlock(4, 2)};
      return concat({detach(model.flat_parameters()), randperm(9).to(DType::float32)});
    };
    const DataParallel together(nn::Linear(1, 1), ranks);
    Tensor numbers_of_all, weights;
    {
      const dist::Alone alone;
      manual_seed(1);
      numbers_of_all = draw(5);
      weights = make();
    }
    for (const bool compiled : {false, true}) {
      manual_seed(1);
      const auto own = [&] { return draw(sizes[ranks.rank()]); };
      expect_near(compiled ? compile(own)() : own(), own_rows(numbers_of_all, sizes, ranks), 1e-6);
      expect_near(make(), weights);
    }
    const Parameter late(randn({2}));
    expect_failure([&] { grad(mse_loss(late, ones({2})), late); }, {"parameters differ"});
  });
}

/// The same choices on every rank.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}
  std::int64_t operator()(std::int64_t sides) {
    return static_cast<std::int64_t>(engine_() % sides);
  }

 private:
  std::mt19937 engine_;
};

nn::Sequential random_network(Dice& dice) {
  manual_seed(dice(1000));
  nn::Sequential model{nn::Linear(3, 4)};
  for (int depth = 0; depth < 3; ++depth) {
    const std::vector<nn::Module> layers{nn::Tanh(), nn::Dropout(0.25), nn::LayerNorm(4),
                                         nn::Residual{nn::Linear(4, 4), nn::GELU()},
                                         nn::Sequential{nn::Tanh(), nn::BatchNorm(4)}};
    model.add(layers[dice(std::ssize(layers))]);
  }
  model.add(nn::Linear(4, 2));
  model.to(DType::float64);
  return model;
}

/// The loss, its gradients by the weights and this rank's inputs, and a second derivative.
std::vector<Tensor> random_program(int seed, const Communicator& ranks, const Shape& sizes) {
  Dice dice(seed);
  const nn::Module model = random_network(dice);
  const DataParallel together(model, ranks);
  const std::int64_t middle = dice(4), ending = dice(4);
  const std::function<Tensor(const Tensor&)> plain = [&](const Tensor& x) { return model(x); };
  const std::function<Tensor(const Tensor&)> network = middle == 0 ? compile(plain) : plain;
  const Tensor y = own_rows(numbers({7, 2}, 2), sizes, ranks);
  const auto program = [&](const Tensor& inputs) {
    const Tensor x = watch(inputs);
    Tensor out = network(middle == 1 ? x + 0.1 * randn(x.shape(), x.dtype()) : x);
    if (middle == 2) out = transpose(flip(transpose(out), 0));
    const Parameter w = model.parameters()[0];
    Tensor loss = ending == 0   ? sqrt(mse_loss(out, y))
                  : ending == 1 ? l1_loss(out, y, {.mask = y > 0}) + 0.1 * sum(square(w))
                  : ending == 2 ? mse_loss(out, y, {.reduction = Reduction::sum}) +
                                      mse_loss(w, ones_like(w), {.reduction = Reduction::sum})
                                : mse_loss(grad(sum(square(out)), x), inputs);
    const Tensor by_inputs = grad(loss, x);
    return std::vector{loss, by_inputs, to_flat(grad(loss, model.parameters())),
                       grad(mse_loss(by_inputs, inputs), w)};
  };
  const Tensor inputs = own_rows(numbers({7, 3}), sizes, ranks);
  return dice(2) == 0 ? compile(program)(inputs) : program(inputs);
}

TEST(Joint, RandomProgramsAgreeWithOneProcess) {
  on_ranks(3, [](const Communicator& ranks) {
    for (int seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(fmt::format("seed {}", seed));
      const Shape sizes = std::array{Shape{3, 2, 2}, Shape{1, 6, 0}, Shape{0, 2, 5}}[seed % 3];
      std::vector<Tensor> expected = random_program(seed, {}, {7});
      expected[1] = own_rows(expected[1], sizes, ranks);
      expect_near(to_flat(random_program(seed, ranks, sizes)), to_flat(expected), 1e-9);
    }
  });
}

/// Two calls of `train`, between which the frozen layer thaws.
nn::State random_training(int seed, const Communicator& ranks) {
  Dice dice(seed);
  const nn::Module model = random_network(dice);
  const std::vector<Config> methods{{{"type", "sgd"}, {"lr", 0.05}, {"momentum", 0.9}},
                                    {{"type", "adamw"}, {"lr", 0.01}, {"eps", 1e-3}},
                                    {{"type", "rmsprop"}, {"lr", 0.01}, {"eps", 1e-3}}};
  std::vector<Parameter> parameters = model.parameters();
  const Parameter unused(ones({2}, DType::float64));
  parameters.push_back(unused);
  const optim::Optimizer optimizer = optim::make_optimizer(methods[dice(3)], parameters);
  if (dice(2) == 0) optimizer.shard(ranks);
  const DataParallel together(model, ranks);
  TrainOptions options{.epochs = 2, .batch_size = 2 + dice(9), .accumulate = 1 + dice(3)};
  options.clip_norm = 0.5 * dice(2);
  options.compile = dice(3) > 0;
  if (dice(2) == 0) options.schedule = optim::Schedule::cosine(20);
  const Dataset data(numbers({17, 3}), numbers({17, 2}, 2));
  if (dice(2) == 0) model.freeze("0.*");
  train(model, data, optimizer, options);
  model.unfreeze();
  train(model, data, optimizer, options);
  expect_holds(unused, {1, 1});
  return model.state();
}

TEST(Joint, RandomTrainingAgreesWithOneProcess) {
  on_ranks(3, [](const Communicator& ranks) {
    for (int seed = 0; seed < 12; ++seed) {
      SCOPED_TRACE(fmt::format("seed {}", seed));
      expect_same_state(random_training(seed, ranks), random_training(seed, {}), 1e-9);
    }
  });
}

}  // namespace
}  // namespace glia::test
