#include <glia/autodiff.hpp>
#include <glia/control.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include "support/agrees.hpp"
#include "support/expect.hpp"

#include <cmath>
#include <set>

namespace glia::nn {
namespace {

using test::fails;
using test::holds;
using test::near;

Graph random_graph(std::int64_t nodes, std::int64_t edges) {
  return {randn({nodes, 2}), randint(0, nodes, {edges}), randint(0, nodes, {edges}),
          randn({edges, 3}), randn({1, 1})};
}

TEST(Aggregate, GivesZerosForAnEmptySegment) {
  const Tensor values = tensor({1.f, 2.f, 6.f});
  const Tensor segments = tensor({2, 0, 2});
  EXPECT_TRUE(holds(aggregate(values, segments, 3), {2, 0, 7}));
  EXPECT_TRUE(holds(aggregate(values, segments, 3, Aggregation::mean), {2, 0, 3.5}));
}

TEST(GraphBlock, GivesEachNetworkItsFeaturesInOrder) {
  const Graph graph{tensor({1.f, 2.f}, {2, 1}), tensor({0}), tensor({1}), full({1, 1}, 5),
                    full({1, 1}, 9)};
  const Graph edges = GraphBlock(Identity(), {}).update(graph);
  EXPECT_TRUE(holds(edges.edges, {5, 1, 2, 9}));
  EXPECT_TRUE(near(edges.nodes, graph.nodes));
  EXPECT_TRUE(holds(GraphBlock({}, Identity()).update(graph).nodes, {1, 0, 9, 2, 5, 9}));
  EXPECT_TRUE(holds(GraphBlock({}, {}, Identity()).update(graph).globals, {3, 5, 9}));
}

TEST(GraphBlock, TreatsCollatedGraphsAsItDoesEachAlone) {
  const std::vector<Graph> graphs{random_graph(3, 5), random_graph(1, 0), random_graph(4, 2)};
  for (const Aggregation aggregation : {Aggregation::sum, Aggregation::mean}) {
    const GraphBlock block(mlp({8, 5, 3}, Tanh()), Linear(6, 2), Linear(6, 1), {aggregation, true});
    const auto update = compile(
        [&](const Batch& batch) { return block.update(Graph::from_batch(batch)).to_batch(); });
    const Batch together = update(collate({collate({graphs[0], graphs[1]}), graphs[2]}).to_batch());
    const Batch apart =
        collate({block.update(graphs[0]), block.update(graphs[1]), block.update(graphs[2])})
            .to_batch();
    ASSERT_EQ(together.names(), apart.names());
    for (const auto& [name, expected] : apart)
      EXPECT_TRUE(near(together[name], expected, 1e-5)) << name;
    EXPECT_TRUE(holds(together["node_counts"], {3, 1, 4}));
  }
}

TEST(Graph, PaddingLeavesFewSizesAndTheSameResults) {
  const GraphBlock block(mlp({8, 5, 3}, Tanh()), Linear(6, 2), Linear(6, 1));
  std::set<std::pair<std::int64_t, std::int64_t>> sizes;
  for (std::int64_t nodes = 1; nodes < 64; ++nodes) {
    const Graph graph = random_graph(nodes, 7 * (nodes - 1));
    const Graph plain = block.update(graph), padded = block.update(graph.padded());
    sizes.emplace(padded.nodes.size(0), padded.edges.size(0));
    EXPECT_LE(padded.nodes.size(0), 1.25 * (1.15 * nodes + 1));
    EXPECT_LE(padded.edges.size(0), 1.25 * plain.edges.size(0));
    EXPECT_TRUE(holds(padded.node_counts[0], {static_cast<double>(nodes)}));
    EXPECT_TRUE(near(slice(padded.nodes, 0, 0, nodes), plain.nodes, 1e-5));
    EXPECT_TRUE(near(padded.globals[0], plain.globals[0], 1e-5));
  }
  EXPECT_LE(sizes.size(), 32);
}

TEST(Graph, PaddingCountsInNothing) {
  const Graph graph = collate({random_graph(9, 19), random_graph(4, 6)});
  const Sequential edge{Linear(8, 3), BatchNorm(3), Tanh()}, node{Linear(6, 2), BatchNorm(2)};
  const Sequential all{GraphBlock(edge, node, Linear(6, 1)), GraphConv(2, 4), BatchNorm(4)};
  const auto results_with = [](const Sequential& parts) {
    return [=](const Batch& batch) {
      Graph input = Graph::from_batch(batch);
      input.nodes = watch(input.nodes);
      const Graph output = parts[0].as<GraphBlock>().update(input);
      const Tensor h = parts[2](relu(parts[1](output.nodes, input.senders, input.receivers)));
      const Tensor pooled = input.pool_nodes(exp(h), Aggregation::mean);
      const Tensor labels = zeros({h.size(0)}, DType::int64);
      const Tensor loss = mse_loss(pooled, ones(pooled.shape())) + cross_entropy(h, labels);
      std::vector<Tensor> results = grad(loss, parts.parameters());
      const Tensor force = grad(loss, input.nodes);
      for (const Tensor& x :
           {input.nodes + 9, output.edges - 9, output.globals, force, flatten(h)}) {
        results.insert(results.end(),
                       {sum(x), mean(x), variance(x, {0}), min(x, {0}), max(x), norm(x)});
      }
      results.insert(results.end(), {loss, mean(transpose(h, 0, 1), {1}), logsumexp(h, {0})});
      for (const auto& [name, buffer] : parts.named_buffers())
        results.push_back(buffer.value().to(DType::float32));
      return to_flat(results);
    };
  };
  const Tensor expected = results_with(all.clone())(graph.to_batch());
  for (const Graph& padded : {graph.padded(), graph.padded().padded()}) {
    EXPECT_TRUE(near(results_with(all.clone())(padded.to_batch()), expected, 1e-4));
    EXPECT_TRUE(near(compile(results_with(all.clone()))(padded.to_batch()), expected, 1e-4));
  }
}

TEST(Graph, PaddingPassesThroughACompiledFunction) {
  int traces = 0;
  const auto raise = compile([&](const Tensor& x) {
    ++traces;
    return std::pair(x + 1, mean(x + 1));
  });
  for (const std::int64_t nodes : {17, 18}) {
    const Graph graph = random_graph(nodes, 8);
    const auto [rows, average] = raise(graph.padded().nodes);
    EXPECT_TRUE(near(average, mean(graph.nodes + 1), 1e-6));
    EXPECT_TRUE(near(mean(rows), average, 1e-6));
  }
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(holds(raise(zeros({20, 2})).second, {1}));
  EXPECT_TRUE(
      test::fails([] { BatchNorm(2)(random_graph(1, 0).padded().nodes); }, {"more than one"}));
}

TEST(Graph, PaddingSurvivesWhatIsShapedLikeIt) {
  const auto reductions = [](const Batch& batch) {
    const Graph graph = Graph::from_batch(batch);
    const Tensor h = exp(graph.nodes), sent = index_select(h, 0, graph.senders);
    const Tensor ends = broadcast_to(unsqueeze(graph.receivers, 1), sent.shape());
    const auto opaque = [](const std::vector<Tensor>& in) {
      return std::vector{reshape(tensor(in[0].to_vector<float>()), in[0].shape())};
    };
    return stack({sum(ones_like(h)), mean(scatter_add(zeros(h.shape()), 0, ends, sent)),
                  mean(host_call(opaque, {h}, {h.type()})[0]),
                  max(layer_norm(h, {}, {}, 1e-5, 2))});
  };
  const Graph graph = random_graph(9, 19);
  const Tensor expected = reductions(graph.to_batch());
  EXPECT_TRUE(near(reductions(graph.padded().to_batch()), expected, 1e-5));
  EXPECT_TRUE(near(compile(reductions)(graph.padded().to_batch()), expected, 1e-5));
}

/// Checks that `f` and its gradients are the same with padding as without.
void expect_same_when_padded(const std::function<Tensor(const Graph&)>& f) {
  const auto results = [&](const Batch& batch) {
    Graph graph = Graph::from_batch(batch);
    graph.nodes = watch(graph.nodes);
    const Tensor y = f(graph), force = grad(sum(sin(y)), graph.nodes);
    const Tensor curvature = grad(sum(square(force)), graph.nodes);
    return to_flat({y, mean(square(force)), mean(square(curvature))});
  };
  const Graph graph = random_graph(9, 19);
  const Tensor expected = results(graph.to_batch());
  EXPECT_TRUE(near(results(graph.padded().to_batch()), expected, 1e-4));
  EXPECT_TRUE(near(compile(results)(graph.padded().to_batch()), expected, 1e-4));
}

TEST(Graph, PaddingCountsInNoPairOfRows) {
  const auto pairs = compile([](const Tensor& x) { return unsqueeze(x, 0) - unsqueeze(x, 1); });
  const Linear mix(2, 3);
  expect_same_when_padded([&](const Graph& graph) {
    const Tensor h = cos(graph.nodes), near_by = exp(-sum(square(pairs(h)), {2}));
    const Tensor messages = tanh(mix(pairs(h)));
    return stack({mean(near_by), min(near_by), variance(messages), max(sum(messages, {0})),
                  mean(sum(messages, {1})), mse_loss(near_by, zeros(near_by.shape()))});
  });
}

TEST(Graph, PaddingPassesThroughLoopsAndVmap) {
  const Linear mix(2, 2);
  expect_same_when_padded([&](const Graph& graph) {
    // The state starts without padded rows, and gains them in the first round.
    const auto body = [&](const Tensor& h) {
      const Tensor next = tanh(mix(h) + cos(graph.nodes) - 0.5 * mean(h, 0));
      return std::pair(next, next);
    };
    const auto [last, all] = scan(body, zeros(graph.nodes.shape()), 800);
    const Tensor means = vmap([](const Tensor& column) { return mean(column); })(transpose(last));
    return stack({mean(last), mean(all), sum(means), sum(grad(mean(square(last)), mix.weight))});
  });
}

TEST(Graph, PaddingCountsInNoProductOrAttention) {
  const MultiheadAttention attention(2, 2);
  expect_same_when_padded([&](const Graph& graph) {
    const Tensor h = cos(graph.nodes), rows = unsqueeze(h, 0);
    const Tensor by_hand = matmul(softmax(matmul(h, transpose(h)), 1), h);
    const Tensor members = one_hot(graph.receivers, h.size(0));
    const Tensor is_near = matmul(h, transpose(h)) > 0.5;
    return stack({mean(matmul(transpose(h), h)), mean(square(by_hand)),
                  mean(square(scaled_dot_product_attention(h, h, h, {.mask = is_near}))),
                  mean(square(scaled_dot_product_attention(h, h, h, {.is_causal = true}))),
                  mse_loss(attention(rows), ones(rows.shape())), mean(members)});
  });
}

TEST(Graph, PaddingSurvivesJoinsAndSlices) {
  expect_same_when_padded([](const Graph& graph) {
    const Tensor h = cos(graph.nodes);
    const Tensor from = concat({graph.senders, graph.receivers});
    const Tensor to = concat({graph.receivers, graph.senders});
    const Tensor both_ways = exp(index_select(h, 0, from));
    return stack({mean(both_ways), mean(segment_sum(both_ways, to, h.size(0))),
                  mean(chunk(both_ways, 2)[1]), max(flip(h, 0)), mean(slice(h, 0, 2, h.size(0))),
                  mean(concat({ones({3, 2}), h})), max(flip(to, 0)).to(DType::float32)});
  });
}

TEST(Graph, PaddingFollowsIndicesOfTheUsersOwn) {
  expect_same_when_padded([](const Graph& graph) {
    const Tensor h = cos(graph.nodes), all = arange(h.size(0));
    const Tensor sent = index_select(h, 0, concat({graph.senders, all}));
    const Tensor edges = concat({slice(graph.edges, 1, 0, 2), ones(h.shape())});
    const Tensor arrives = unsqueeze(unsqueeze(all, 1) == graph.receivers, 2);
    return stack({mean(sent), mean(edges * sent), mean(index_select(h, 0, flip(all, 0))),
                  sum(segment_sum(h, zeros({h.size(0)}, DType::int64), 1)),
                  sum(one_hot(mod(graph.senders, 2) + 8, 10)),
                  mean(max(where(arrives, index_select(h, 0, graph.senders), -2), {1}))});
  });
}

TEST(Graph, PaddingPassesToDerivatives) {
  expect_same_when_padded([](const Graph& graph) {
    const Tensor h = cos(graph.nodes), strain = watch(ones({h.size(0), 2}));
    const Tensor energy =
        sum(sin(index_select(strain, 0, graph.senders)) * index_select(h, 0, graph.receivers));
    return stack({mean(jvp(h, graph.nodes, ones(h.shape()))), mean(grad(energy, strain))});
  });
}

TEST(Graph, PaddingHidesNoRowOfAWeightThatIsAsLong) {
  const Graph graph = Graph{ones({9, 1}), arange(9), arange(9)}.padded();
  const Parameter table(ones({graph.nodes.size(0)}));
  const Tensor penalty = sum(square(table));
  for (const Tensor& used : {index_select(table, 0, graph.senders), flatten(graph.nodes) * table}) {
    const Tensor gradient = grad(sum(used) + penalty, table);
    EXPECT_TRUE(holds(gradient, {3, 3, 3, 3, 3, 3, 3, 3, 3, 2}));
    EXPECT_TRUE(holds(sum(gradient), {29}));
  }
}

TEST(Graph, NaNInThePaddingReachesNoGradient) {
  const Sequential net{Linear(2, 8), LayerNorm(8), Tanh()};
  const Embedding kinds(3, 8);
  const Parameter charge(scalar(0.5));
  const std::vector<Parameter> weights = [&] {
    std::vector<Parameter> all = net.parameters();
    all.insert(all.end(), {kinds.weight, charge});
    return all;
  }();
  const TensorFunction plain = [&](const std::vector<Tensor>& steps) {
    const Tensor length = sqrt(sum(square(steps[0]), {1}, true));
    return std::vector{net(steps[0] / length) * (charge / length)};
  };
  const Graph ring{randn({9, 2}), arange(9), mod(arange(9) + 1, 9)};
  for (const TensorFunction& along : {plain, recompute(plain), TensorFunction(compile(plain))}) {
    const auto gradients = [&](const Batch& batch) {
      const Graph graph = Graph::from_batch(batch);
      const Tensor x = watch(graph.nodes);
      const Tensor steps = index_select(x, 0, graph.senders) - index_select(x, 0, graph.receivers);
      const Tensor energy = sum(along({steps})[0] * kinds(mod(graph.senders, 3)));
      return to_flat(grad(energy + mean(square(grad(energy, x))), weights));
    };
    const Tensor expected = gradients(ring.to_batch());
    EXPECT_TRUE(near(gradients(ring.padded().to_batch()), expected, 1e-4));
    EXPECT_TRUE(near(compile(gradients)(ring.padded().to_batch()), expected, 1e-4));
  }
}

TEST(Graph, PaddingHasNoMoreEdgesOnANodeThanTwiceTheMean) {
  const Graph padded = random_graph(255, 2049).padded();
  const std::vector<std::int64_t> ends = padded.receivers.to_vector<std::int64_t>();
  const Tensor loops = slice(tensor(ends), 0, 2049, std::ssize(ends));
  EXPECT_LE(max(segment_sum(ones(loops.shape()), loops, padded.nodes.size(0))).item<int>(), 16);
}

TEST(GraphBlock, NamesTheFaultyLayerHoweverManyEdgesThereAre) {
  const GraphBlock block(Sequential{Linear(8, 4), ReLU(), Linear(5, 4)}, {});
  for (const std::int64_t edges : {3, 6}) {
    EXPECT_TRUE(test::fails([&] { block.update(random_graph(4, edges)); }, {"'edge.2'"}));
  }
}

TEST(GraphBlock, MultipliesANodeOnceForAllItsEdges) {
  const Graph graph = random_graph(4, 400);
  const Module network = mlp({8, 5, 3}, Tanh());
  const auto passes = [&](const Module& edge_network) {
    return compile([&, block = GraphBlock(edge_network, {})](const Batch& batch) {
      Graph input = Graph::from_batch(batch);
      input.nodes = watch(input.nodes);
      const Tensor loss = sum(square(block.update(input).edges));
      return to_flat({loss, grad(loss, input.nodes), to_flat(grad(loss, network.parameters()))});
    });
  };
  const auto distributed = passes(network), concatenated = passes(Sequential{Identity(), network});
  const Batch batch = graph.to_batch();
  EXPECT_TRUE(test::agrees(distributed(batch), concatenated(batch), 1e-6));
  EXPECT_LT(distributed.build(batch).flops(), 0.85 * concatenated.build(batch).flops());
}

TEST(GraphBlock, HonoursAClassThatExtendsLinear) {
  struct Silent : Layer<Silent, Linear> {
    Silent() : Layer(8, 2) {}
    Tensor forward(const Tensor& x) const override { return zeros({x.size(0), 1}); }
  };
  EXPECT_TRUE(near(GraphBlock(Silent(), {}).update(random_graph(2, 9)).edges, zeros({9, 1})));
}

TEST(GraphConv, NormalisesByDegreeAndCountsASelfLoopOnce) {
  const GraphConv conv(1, 1, {.bias = false});
  conv.lin.weight.assign(ones({1, 1}));
  const Tensor y = conv(tensor({1.f, 2.f, 4.f}, {3, 1}), tensor({0, 1}), tensor({1, 1}));
  EXPECT_TRUE(holds(y, {1, 1 / std::sqrt(2) + 1, 4}, 1e-6));
}

TEST(Graph, RefusesPartsThatDoNotBelongTogether) {
  const Graph good = random_graph(3, 2);
  const auto collate_with = [&](Tensor Graph::*part, const Tensor& value) {
    Graph bad = good;
    bad.*part = value;
    return [=] { collate({good, bad, good}); };
  };
  EXPECT_TRUE(fails(collate_with(&Graph::senders, tensor<std::int64_t>({0, 3})),
                    {"graph 1", "node 3 of 3"}));
  EXPECT_TRUE(fails(collate_with(&Graph::senders, zeros({2})), {"graph 1", "integer vectors"}));
  EXPECT_TRUE(fails(collate_with(&Graph::edges, zeros({4, 3})), {"a row per edge", "[4, 3]"}));
  EXPECT_TRUE(fails(collate_with(&Graph::globals, {}), {"only 2 of 3 graphs have globals"}));
  EXPECT_TRUE(
      fails([&] { GraphBlock(Linear(7, 3), {}).update(good); }, {"module 'edge'", "[2, 8]"}));
}

}  // namespace
}  // namespace glia::nn
