// Reductions, movements of elements, and matrix products.
#include "ops/cases.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia::test {
namespace {

using reference::for_each_index;
using reference::tabulate;

double total(const Numbers& x) { return std::accumulate(x.begin(), x.end(), 0.0); }
double least(const Numbers& x) { return *std::min_element(x.begin(), x.end()); }
double most(const Numbers& x) { return *std::max_element(x.begin(), x.end()); }
double average(const Numbers& x) { return total(x) / static_cast<double>(x.size()); }
double squares(const Numbers& x) { return std::inner_product(x.begin(), x.end(), x.begin(), 0.0); }
double place_of_least(const Numbers& x) { return std::min_element(x.begin(), x.end()) - x.begin(); }
double place_of_most(const Numbers& x) { return std::max_element(x.begin(), x.end()) - x.begin(); }

double log_sum_exp(const Numbers& x) {
  double sum = 0;
  for (const double value : x) sum += std::exp(value);
  return std::log(sum);
}

Tensor sum_of_squares(const Tensor& x, const Axes& axes, bool keep_dims) {
  return sum(square(x), axes, keep_dims);
}

struct Reducer {
  std::string name;
  Tensor (*function)(const Tensor&, const Axes&, bool);
  double (*expected)(const Numbers&);

  Case over(const Shape& shape, const Shape& axes) const {
    return {name + " over " + to_string(axes),
            {{shape, -1, 2}},
            [=, *this](const Tensors& x) { return function(x[0], axes, true); },
            [=, *this](const Arrays& x) { return reference::reduce(x[0], axes, expected); }};
  }
};

Shape with(Shape list, std::int64_t axis, std::int64_t value) {
  list[axis] = value;
  return list;
}

/// A case in which the result's element at an index is `x[source(index)]`.
Case moved(const std::string& name, const Shape& from, const Shape& to,
           Tensor (*function)(const Tensor&), Shape (*source)(const Shape&)) {
  return {name,
          {{from}},
          [=](const Tensors& x) { return function(x[0]); },
          [=](const Arrays& x) {
            return tabulate(to, [&](const Shape& index) { return x[0][source(index)]; });
          }};
}
#define MOVED(from, to, function, ...)                               \
  moved(                                                             \
      #function, from, to, [](const Tensor& x) { return function; }, \
      [](const Shape& i) { return Shape{__VA_ARGS__}; })

Case concat_case(const Shape& shape, std::int64_t axis) {
  const std::int64_t size = shape[axis];
  return {"concat",
          {{shape}, {with(shape, axis, 0)}, {with(shape, axis, 3)}},
          [=](const Tensors& x) { return concat(x, axis); },
          [=](const Arrays& x) {
            return tabulate(with(shape, axis, size + 3), [&](const Shape& i) {
              return i[axis] < size ? x[0][i] : x[2][with(i, axis, i[axis] - size)];
            });
          }};
}

/// Takes, adds and replaces `count` entries along an axis: whole ones, or element by element.
Cases indexing_cases(const Shape& shape, std::int64_t axis, std::int64_t count, bool by_element) {
  const Shape picked = with(shape, axis, count);
  const Input picks = indices(by_element ? picked : Shape{count}, shape[axis]);
  const auto source = [=](const Array& at, const Shape& i) {
    return with(i, axis, static_cast<std::int64_t>(by_element ? at[i] : at.values[i[axis]]));
  };
  const auto take = by_element ? gather : index_select;
  const auto add = by_element ? scatter_add : index_add;
  const auto replace = by_element ? scatter : index_copy;
  return {{by_element ? "gather" : "index_select",
           {{shape}, picks},
           [=](const Tensors& x) { return take(x[0], axis, x[1]); },
           [=](const Arrays& x) {
             return tabulate(picked, [&](const Shape& i) { return x[0][source(x[1], i)]; });
           }},
          {by_element ? "scatter_add" : "index_add",
           {{shape}, picks, {picked}},
           [=](const Tensors& x) { return add(x[0], axis, x[1], x[2]); },
           [=](const Arrays& x) {
             Array result = x[0];
             for_each_index(picked, [&](const Shape& i) { result[source(x[1], i)] += x[2][i]; });
             return result;
           }},
          {by_element ? "scatter" : "index_copy",
           {{shape}, picks, {picked}},
           [=](const Tensors& x) { return replace(x[0], axis, x[1], x[2]); },
           [=](const Arrays& x) {
             Array result = x[0];
             for_each_index(picked, [&](const Shape& i) { result[source(x[1], i)] = x[2][i]; });
             return result;
           }}};
}

Case matmul_case(const Shape& a, const Shape& b) {
  return {"matmul",
          {{a, -1, 1}, {b, -1, 1}},
          [](const Tensors& x) { return matmul(x[0], x[1]); },
          [](const Arrays& x) { return reference::matmul(x[0], x[1]); }};
}

}  // namespace

Cases reduction_cases() {
  const Reducer sums{"sum", sum, total};
  const Reducer maxima{"max", max, most};
  const Reducer fused{"sum of squares", sum_of_squares, squares};
  using Extent = std::pair<Shape, Shape>;
  const std::vector<Extent> small{{{3}, {0}},       {{5, 17}, {1}},         {{17, 5}, {0}},
                                  {{3, 257}, {1}},  {{3, 257}, {0}},        {{2, 16, 9}, {1}},
                                  {{4, 1, 3}, {1}}, {{3, 4, 5, 2}, {0, 2}}, {{3, 4, 5}, {0, 1, 2}},
                                  {{0, 3, 2}, {1}}};
  const std::vector<Extent> large{{{100003}, {0}},   {{3, 30011}, {1}},  {{30011, 3}, {0}},
                                  {{30011, 3}, {1}}, {{3, 30011}, {0}},  {{300, 259}, {0}},
                                  {{300, 259}, {1}}, {{5, 700, 19}, {1}}};
  Cases rows;
  for (const auto& [shape, axes] : small) {
    for (const Reducer& reducer : {sums, maxima, Reducer{"min", min, least}}) {
      rows.push_back(reducer.over(shape, axes));
      rows.push_back(on_whole_numbers(rows.back()));
    }
    rows.push_back(fused.over(shape, axes));
    rows.push_back(Reducer{"mean", mean, average}.over(shape, axes));
    rows.push_back(Reducer{"logsumexp", logsumexp, log_sum_exp}.over(shape, axes));
    rows.push_back(on_whole_numbers(Reducer{"argmin", argmin, place_of_least}.over(shape, axes)));
    rows.push_back(on_whole_numbers(Reducer{"argmax", argmax, place_of_most}.over(shape, axes)));
  }
  for (const auto& [shape, axes] : large) {
    for (const Reducer& reducer : {sums, maxima, fused}) {
      rows.push_back(reducer.over(shape, axes));
      rows.back().order = 0;
    }
  }
  rows.push_back(sums.over({3, 0, 2}, {1}));

  for (const Shape& shape : {Shape{3, 5}, Shape{2, 300}, Shape{301, 67}}) {
    for (const std::int64_t axis : {0, 1}) {
      rows.push_back({"softmax",
                      {{shape}},
                      [=](const Tensors& x) { return softmax(x[0], axis); },
                      [=](const Arrays& x) {
                        return reference::map(
                            {x[0], reference::reduce(x[0], {axis}, log_sum_exp)},
                            [](const Numbers& v) { return std::exp(v[0] - v[1]); });
                      }});
    }
    rows.push_back({"layer_norm",
                    {{shape}, {{shape[1]}}, {{shape[1]}}},
                    [](const Tensors& x) { return layer_norm(x[0], x[1], x[2]); },
                    [=](const Arrays& x) {
                      const Array centre = reference::reduce(x[0], {1}, average);
                      const Array energy = reference::reduce(x[0], {1}, squares);
                      return tabulate(shape, [&](const Shape& i) {
                        const double spread = energy[i] / shape[1] - centre[i] * centre[i];
                        return (x[0][i] - centre[i]) / std::sqrt(spread + 1e-5) * x[1][i] + x[2][i];
                      });
                    }});
  }
  return rows;
}

Cases movement_cases() {
  Cases rows{
      MOVED((Shape{3, 4, 5}), (Shape{5, 3, 4}), permute(x, {2, 0, 1}), i[1], i[2], i[0]),
      MOVED((Shape{3, 4, 5}), (Shape{10, 6}), reshape(x, {10, -1}), (i[0] * 6 + i[1]) / 20,
            (i[0] * 6 + i[1]) / 5 % 4, (i[0] * 6 + i[1]) % 5),
      MOVED((Shape{3, 1}), (Shape{2, 3, 17}), broadcast_to(x, {2, 3, 17}), i[1], 0),
      MOVED((Shape{3, 40}), (Shape{3, 12}), slice(x, 1, 2, -2, 3), i[0], 2 + 3 * i[1]),
      MOVED((Shape{3, 4, 5}), (Shape{3, 5}), select(x, 1, -1), i[0], 3, i[1]),
      MOVED((Shape{3, 19}), (Shape{3, 19}), flip(x, 1), i[0], 18 - i[1]),
      MOVED((Shape{2, 5}), (Shape{2, 18}), pad(x, 1, 7, 6, PadMode::circular), i[0],
            (i[1] + 3) % 5),
      MOVED((Shape{2, 5}), (Shape{2, 8}), pad(x, 1, 3, 0, PadMode::reflect), i[0],
            std::abs(i[1] - 3)),
      MOVED((Shape{2, 5}), (Shape{5, 5}), pad(x, 0, 0, 3, PadMode::replicate), i[0] > 0, i[1]),
      concat_case({5, 7, 3}, 0),
      concat_case({5, 7, 3}, 1),
      concat_case({5, 257}, 1),
  };
  for (const bool by_element : {false, true}) {
    for (const Cases& pair :
         {indexing_cases({7, 17}, 0, 20, by_element), indexing_cases({3, 9, 2}, 1, 5, by_element),
          indexing_cases({3, 9}, 1, 33, by_element), indexing_cases({3, 4}, 0, 0, by_element)}) {
      rows.insert(rows.end(), pair.begin(), pair.end());
    }
  }
  for (const Case& row : Cases(rows)) rows.push_back(on_whole_numbers(row));

  Cases large = indexing_cases({101, 67}, 0, 1009, false);
  large.push_back(concat_case({301, 259}, 1));
  large.push_back(
      MOVED((Shape{301, 259}), (Shape{77959}), flatten(transpose(x)), i[0] % 301, i[0] / 301));
  for (Case& row : large) row.order = 1;
  rows.insert(rows.end(), large.begin(), large.end());
  return rows;
}

Cases product_cases() {
  // The runner arranges each operand by rows and by columns, so all four transpositions are met.
  struct Sizes {
    std::int64_t rows, depth, columns;
  };
  const std::vector<Sizes> matrices{
      {1, 1, 1},     {2, 3, 4},     {5, 7, 15},   {6, 16, 64},    {7, 17, 65},  {13, 33, 31},
      {3, 0, 5},     {0, 3, 5},     {3, 5, 0},    {1, 300, 70},   {70, 300, 1}, {33, 1, 47},
      {9, 255, 17},  {9, 257, 129}, {25, 513, 9}, {31, 1100, 67}, {2003, 3, 5}, {5, 3, 2003},
      {2, 20011, 3}, {1, 20011, 1}, {97, 96, 95}, {150, 70, 261}, {3, 37, 48},  {19, 90, 2},
      {55, 300, 32}, {104, 40, 48}};
  Cases rows;
  for (const auto [m, k, n] : matrices) rows.push_back(matmul_case({m, k}, {k, n}));
  rows.push_back(matmul_case({3, 5, 7}, {3, 7, 9}));
  rows.push_back(matmul_case({3, 5, 7}, {7, 9}));
  rows.push_back(matmul_case({5, 7}, {3, 7, 9}));
  rows.push_back(matmul_case({2, 1, 5, 7}, {3, 7, 17}));
  rows.push_back(matmul_case({3, 2, 0}, {3, 0, 3}));
  rows.push_back(matmul_case({37, 19, 33}, {37, 33, 21}));

  for (const auto [m, k, n] : {Sizes{7, 5, 19}, Sizes{3, 0, 5}, Sizes{67, 600, 131}}) {
    rows.push_back({"linear and tanh and residual",
                    {{{m, k}, -0.25, 0.25}, {{n, k}, -0.25, 0.25}, {{n}}, {{m, n}}, {{m, 1}}},
                    [](const Tensors& x) { return tanh(linear(x[0], x[1], x[2])) * x[4] + x[3]; },
                    [](const Arrays& x) {
                      const Array product = reference::matmul(x[0], reference::transposed(x[1]));
                      return reference::map({product, x[2], x[3], x[4]}, [](const Numbers& v) {
                        return std::tanh(v[0] + v[1]) * v[3] + v[2];
                      });
                    }});
  }
  rows.push_back({"matmul of repeated rows and columns",
                  {{{1, 19}}, {{19, 1}}},
                  [](const Tensors& x) {
                    return matmul(broadcast_to(x[0], {7, 19}), broadcast_to(x[1], {19, 21}));
                  },
                  [](const Arrays& x) {
                    const Array product = reference::matmul(x[0], x[1]);
                    return tabulate({7, 21}, [&](const Shape& i) { return product[i]; });
                  }});
  return rows;
}

}  // namespace glia::test
