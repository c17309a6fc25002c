#pragma once

#include "random.cuh"
#include "tiles.cuh"

// Attention a tile of scores at a time, so that they never reach memory. A block owns a tile of a
// result, and so needs no atomic sums.
namespace glia::device {

/// What all passes share.
template <class T, int side, int batch_rank, bool drops>
struct Scores {
  using Real = T;
  using Square = Tile<T, side>;
  using Heads = Matrices<T, batch_rank>;
  static constexpr int step = side;

  Heads query, key, value, mask;
  double scale;
  Index is_causal, has_mask;
  double dropout_p;
  Uniform<T> draws;

  /// A block's tile, among those of matrices of this size.
  struct Corner {
    Index head, row, column;

    __device__ Corner(Index rows, Index columns) {
      const Index down = (rows + side - 1) / side, across = (columns + side - 1) / side;
      head = blockIdx.x / across / down;
      row = blockIdx.x / across % down * side;
      column = blockIdx.x % across * side;
    }
  };

  /// The keys that a tile of queries sees.
  __device__ Index seen_by(Index first_query) const {
    return is_causal != 0 && first_query + side < key.rows ? first_query + side : key.rows;
  }

  /// Minus infinity where a query does not see a key.
  __device__ Square at(Index head, Index first_query, Index first_key) const {
    Square scores;
    scores.add_product(query[head].from(first_query, 0), key[head].from(first_key, 0).transposed());
    const Matrix<T> added = mask[head];
    Square::each([&](int i, int j) {
      const Index q = first_query + Square::row(i), k = first_key + Square::column(j);
      const bool is_seen = q < query.rows && k < key.rows && (is_causal == 0 || k <= q);
      T& score = scores.values[i][j];
      score = is_seen ? score * T(scale) + (has_mask != 0 ? added(q, k) : 0) : -infinity<T>();
    });
    return scores;
  }

  __device__ void drop(Square& tile, Index head, Index first_query, Index first_key) const {
    if constexpr (drops) {
      const T gain = T(dropout_p) < 1 ? T(1 / (1 - dropout_p)) : 0;
      Square::each([&](int i, int j) {
        const Index q = first_query + Square::row(i), k = first_key + Square::column(j);
        tile.values[i][j] *=
            draws((head * query.rows + q) * key.rows + k) >= T(dropout_p) ? gain : 0;
      });
    }
  }
};

/// The softmax of a thread's rows, over the tiles so far.
template <class T, class Square>
struct RunningSoftmax {
  T peaks[Square::span], totals[Square::span] = {};
  /// What earlier sums of weights must be multiplied by, after the last `add`.
  T corrections[Square::span];

  __device__ RunningSoftmax() {
    Square::each_row([&](int i) { peaks[i] = -infinity<T>(); });
  }

  // A query that sees no key gets weights of 0.
  __device__ T shift(int i) const { return peaks[i] == -infinity<T>() ? 0 : peaks[i]; }
  __device__ T factor(int i) const { return totals[i] == 0 ? 0 : 1 / totals[i]; }

  /// Turns scores into weights that still lack their `factor`. A NaN returns in the total.
  __device__ void add(Square& tile) {
    const auto greater = [](T a, T b) { return a > b ? a : b; };
    Square::each_row([&](int i) {
      const T earlier = peaks[i];
      T peak = earlier, total = 0;
      Square::each_row([&](int j) { peak = greater(tile.values[i][j], peak); });
      peaks[i] = across_lanes<Square::threads_per_row>(peak, greater);
      Square::each_row(
          [&](int j) { total += tile.values[i][j] = exp(tile.values[i][j] - shift(i)); });
      corrections[i] = exp(earlier - shift(i));
      totals[i] = totals[i] * corrections[i] + sum_of_lanes<Square::threads_per_row>(total);
    });
  }
};

template <class S>
struct Attend {
  using Square = typename S::Square;

  S scores;
  typename S::Heads out;

  __device__ void run() const {
    const typename S::Corner own(out.rows, out.columns);
    RunningSoftmax<typename S::Real, Square> softmax;
    Square sums;
    for (Index k = 0; k < scores.seen_by(own.row); k += S::step) {
      Square weights = scores.at(own.head, own.row, k);
      softmax.add(weights);
      scores.drop(weights, own.head, own.row, k);
      Square::each([&](int i, int j) { sums.values[i][j] *= softmax.corrections[i]; });
      sums.add_product(weights.as_factor(), scores.value[own.head].from(k, own.column));
    }
    Square::each([&](int i, int j) { sums.values[i][j] *= softmax.factor(i); });
    sums.store_in(out[own.head].from(own.row, own.column));
  }
};

/// What the three backward passes share.
template <class S>
struct Backward {
  using T = typename S::Real;
  using Square = typename S::Square;
  /// Of a query: its softmax, and the weighted mean of its weights' gradients.
  struct Summary {
    T shift, factor, mean;
  };

  S scores;
  typename S::Heads gradient;
  Summary* summaries;

  __device__ Square by_weights(Index head, Index first_query, Index first_key) const {
    Square tile;
    tile.add_product(gradient[head].from(first_query, 0),
                     scores.value[head].from(first_key, 0).transposed());
    scores.drop(tile, head, first_query, first_key);
    return tile;
  }

  /// Also gives the weights, before dropout.
  __device__ Square by_scores(Index head, Index first_query, Index first_key,
                              Square& weights) const {
    weights = scores.at(head, first_query, first_key);
    Square tile = by_weights(head, first_query, first_key);
    Square::each_row([&](int i) {
      const Index q = first_query + Square::row(i);
      const Summary row = q < gradient.rows ? summaries[head * gradient.rows + q] : Summary{};
      Square::each_row([&](int j) {
        weights.values[i][j] = exp(weights.values[i][j] - row.shift) * row.factor;
        tile.values[i][j] = weights.values[i][j] * (tile.values[i][j] - row.mean) * T(scores.scale);
      });
    });
    return tile;
  }
};

template <class S>
struct SummarizeQueries {
  using T = typename S::Real;
  using Square = typename S::Square;

  Backward<S> pass;

  __device__ void run() const {
    const Index queries = pass.gradient.rows;
    const typename S::Corner own(queries, 1);
    RunningSoftmax<T, Square> softmax;
    T sums[Square::span] = {};
    for (Index k = 0; k < pass.scores.seen_by(own.row); k += S::step) {
      Square weights = pass.scores.at(own.head, own.row, k);
      softmax.add(weights);
      const Square terms = pass.by_weights(own.head, own.row, k);
      Square::each_row([&](int i) { sums[i] *= softmax.corrections[i]; });
      Square::each([&](int i, int j) { sums[i] += weights.values[i][j] * terms.values[i][j]; });
    }
    Square::each_row([&](int i) {
      const T mean = sum_of_lanes<Square::threads_per_row>(sums[i]) * softmax.factor(i);
      const Index q = own.row + Square::row(i);
      if (q >= queries || Square::column(0) != 0) return;
      pass.summaries[own.head * queries + q] = {softmax.shift(i), softmax.factor(i), mean};
    });
  }
};

template <class S>
struct ByQueries {
  Backward<S> pass;
  typename S::Heads by_query;

  __device__ void run() const {
    const typename S::Corner own(by_query.rows, by_query.columns);
    typename S::Square sums, weights;
    for (Index k = 0; k < pass.scores.seen_by(own.row); k += S::step) {
      sums.add_product(pass.by_scores(own.head, own.row, k, weights).as_factor(),
                       pass.scores.key[own.head].from(k, own.column));
    }
    sums.store_in(by_query[own.head].from(own.row, own.column));
  }
};

template <class S>
struct ByKeysAndValues {
  Backward<S> pass;
  typename S::Heads by_key, by_value;

  __device__ void run() const {
    const S& scores = pass.scores;
    const typename S::Corner own(
        by_key.rows, by_key.columns > by_value.columns ? by_key.columns : by_value.columns);
    typename S::Square key_sums, value_sums, weights;
    for (Index q = scores.is_causal != 0 ? own.row : 0; q < scores.query.rows; q += S::step) {
      key_sums.add_product(pass.by_scores(own.head, q, own.row, weights).as_factor().transposed(),
                           scores.query[own.head].from(q, own.column));
      scores.drop(weights, own.head, q, own.row);
      value_sums.add_product(weights.as_factor().transposed(),
                             pass.gradient[own.head].from(q, own.column));
    }
    key_sums.store_in(by_key[own.head].from(own.row, own.column));
    value_sums.store_in(by_value[own.head].from(own.row, own.column));
  }
};

}  // namespace glia::device
