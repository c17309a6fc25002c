// Sorting, running totals, segments, diagonals, Einstein sums and resampling.
#include "ops/cases.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia::test {
namespace {

/// `formula` of each line along an axis, which gives `count` numbers.
Array by_lines(const Array& x, std::int64_t axis, std::int64_t count,
               const std::function<Numbers(Numbers)>& formula) {
  Shape shape = x.shape, firsts = x.shape;
  shape[axis] = count;
  firsts[axis] = 1;
  Array result(shape);
  reference::for_each_index(firsts, [&](Shape i) {
    Numbers line;
    for (i[axis] = 0; i[axis] < x.shape[axis]; ++i[axis]) line.push_back(x[i]);
    line = formula(line);
    for (i[axis] = 0; i[axis] < count; ++i[axis]) result[i] = line[i[axis]];
  });
  return result;
}

Numbers ascending_values(Numbers x) {
  std::ranges::sort(x);
  return x;
}

Numbers descending_values(Numbers x) {
  std::ranges::sort(x, std::greater());
  return x;
}

Numbers descending_positions(const Numbers& x) {
  Numbers positions(x.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, std::greater(),
                           [&](double i) { return x[static_cast<std::size_t>(i)]; });
  return positions;
}

template <class Combine>
Numbers running(Numbers x) {
  std::partial_sum(x.begin(), x.end(), x.begin(), Combine());
  return x;
}

double product_of(const Numbers& x) {
  return std::accumulate(x.begin(), x.end(), 1.0, std::multiplies());
}

double greatest_or_0(const Numbers& x) { return x.empty() ? 0 : std::ranges::max(x); }
double least_or_0(const Numbers& x) { return x.empty() ? 0 : std::ranges::min(x); }

/// One column of the rows in a segment.
Numbers members_of(const Array& values, const Array& segments, double segment,
                   std::int64_t column) {
  Numbers members;
  for (std::int64_t row = 0; row < values.shape[0]; ++row) {
    if (segments.values[row] == segment) members.push_back(values[{row, column}]);
  }
  return members;
}

/// The last of the segments is empty.
Case segment_case(const std::string& name, decltype(&segment_max) function,
                  double (*formula)(const Numbers&)) {
  return {name,
          {{{11, 3}}, indices({11}, 3)},
          [=](const Tensors& x) { return function(x[0], x[1], 4); },
          [=](const Arrays& x) {
            return reference::tabulate({4, 3}, [&](const Shape& i) {
              return formula(members_of(x[0], x[1], static_cast<double>(i[0]), i[1]));
            });
          }};
}

Case scatter_case(const std::string& name, decltype(&scatter_max) function,
                  double (*formula)(const Numbers&)) {
  return {name,
          {{{2, 4}}, indices({2, 5}, 4), {{2, 5}}},
          [=](const Tensors& x) { return function(x[0], 1, x[1], x[2]); },
          [=](const Arrays& x) {
            Array result = x[0];
            reference::for_each_index({2, 5}, [&](const Shape& i) {
              double& target = result[{i[0], static_cast<std::int64_t>(x[1][i])}];
              target = formula({target, x[2][i]});
            });
            return result;
          }};
}

/// The weight of a point at this distance, for the cubic whose slope at 1 is `a`.
double keys_weight(double distance, double a) {
  const double d = std::abs(distance);
  if (d >= 2) return 0;
  return d < 1 ? (a + 2) * d * d * d - (a + 3) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
}

Cases order_cases() {
  const Case argsorted{"argsort",
                       {{{2, 70}, -9, 9}},
                       [](const Tensors& x) { return argsort(x[0], 1, /*descending=*/true); },
                       [](const Arrays& x) { return by_lines(x[0], 1, 70, descending_positions); }};
  const Case searched{"searchsorted",
                      {{{6}, -9, 9}, {{3, 7}, -10, 10}},
                      [](const Tensors& x) { return searchsorted(sort(x[0]), x[1]); },
                      [](const Arrays& x) {
                        return reference::map({x[1]}, [&](const Numbers& sought) {
                          return std::ranges::count_if(x[0].values,
                                                       [&](double v) { return v < sought[0]; });
                        });
                      }};
  return {{"sort",
           {{{40, 3}}},
           [](const Tensors& x) { return sort(x[0], 0); },
           [](const Arrays& x) { return by_lines(x[0], 0, 40, ascending_values); }},
          {"topk",
           {{{3, 9}}},
           [](const Tensors& x) { return topk(x[0], 4).values; },
           [](const Arrays& x) { return by_lines(x[0], 1, 4, descending_values); }},
          on_whole_numbers(argsorted),
          on_whole_numbers(searched)};
}

Cases total_cases() {
  return {{"cumsum",
           {{{2, 70, 3}, -1, 1}},
           [](const Tensors& x) { return cumsum(x[0], 1); },
           [](const Arrays& x) { return by_lines(x[0], 1, 70, running<std::plus<>>); }},
          {"cumprod",
           {{{2, 7}}},
           [](const Tensors& x) { return cumprod(x[0], 1); },
           [](const Arrays& x) { return by_lines(x[0], 1, 7, running<std::multiplies<>>); }},
          {"prod",
           {{{3, 2, 13}, 0.5, 1.5}},
           [](const Tensors& x) {
             return prod(x[0], {0, 2}, true);
           },
           [](const Arrays& x) {
             return reference::reduce(x[0], {0, 2}, product_of);
           }},
          on_whole_numbers(
              {"any and all",
               {{{12, 2}, -1, 1}},
               [](const Tensors& x) { return logical_xor(any(x[0], 1, true), all(x[0], 1, true)); },
               [](const Arrays& x) {
                 return reference::reduce(
                     x[0], {1}, [](const Numbers& v) { return (v[0] == 0) != (v[1] == 0); });
               }}),
          segment_case("segment_max", segment_max, greatest_or_0),
          segment_case("segment_prod", segment_prod, product_of),
          scatter_case("scatter_min", scatter_min, least_or_0),
          {"segment_softmax",
           {{{11, 3}}, indices({11}, 3)},
           [](const Tensors& x) { return segment_softmax(x[0], x[1], 4); },
           [](const Arrays& x) {
             return reference::tabulate({11, 3}, [&](const Shape& i) {
               double total = 0;
               for (const double v : members_of(x[0], x[1], x[1].values[i[0]], i[1]))
                 total += std::exp(v);
               return std::exp(x[0][i]) / total;
             });
           }}};
}

Cases arrangement_cases() {
  using reference::tabulate;
  return {
      {"roll of tile",
       {{{2, 3}}},
       [](const Tensors& x) {
         return roll(tile(x[0], {2, 1, 2}), -7, 2);
       },
       [](const Arrays& x) {
         return tabulate({2, 2, 6}, [&](const Shape& i) { return x[0][{i[1], (i[2] + 7) % 3}]; });
       }},
      {"tril of triu",
       {{{2, 4, 5}}},
       [](const Tensors& x) { return tril(triu(x[0], -1), 2); },
       [](const Arrays& x) {
         return tabulate({2, 4, 5}, [&](const Shape& i) {
           return i[2] - i[1] >= -1 && i[2] - i[1] <= 2 ? x[0][i] : 0;
         });
       }},
      {"diag of diag",
       {{{3, 5}}},
       [](const Tensors& x) { return diag(diag(x[0], 1), -1); },
       [](const Arrays& x) {
         return tabulate({4, 4}, [&](const Shape& i) {
           return i[0] == i[1] + 1 ? x[0][{i[1], i[0]}] : 0;
         });
       }},
      {"atan2 of meshgrid",
       {{{5}}, {{6}}},
       [](const Tensors& x) {
         const Tensors grid = meshgrid(x);
         return atan2(grid[0], grid[1]);
       },
       [](const Arrays& x) {
         return tabulate({5, 6}, [&](const Shape& i) {
           return std::atan2(x[0].values[i[0]], x[1].values[i[1]]);
         });
       }},
      {"cross",
       {{{4, 3}}, {{3}}},
       [](const Tensors& x) { return cross(x[0], x[1]); },
       [](const Arrays& x) {
         return tabulate({4, 3}, [&](const Shape& i) {
           const Shape next{i[0], (i[1] + 1) % 3}, last{i[0], (i[1] + 2) % 3};
           return x[0][next] * x[1][last] - x[0][last] * x[1][next];
         });
       }},
      {"einsum",
       {{{2, 3, 4}}, {{1, 5, 4}}, {{5, 2}}},
       [](const Tensors& x) { return einsum("...ij,...kj,kl->...il", x); },
       [](const Arrays& x) {
         return reference::matmul(reference::matmul(x[0], reference::transposed(x[1])), x[2]);
       }}};
}

Cases resampling_cases() {
  return {{"antialiased cubic interpolate",
           {{{1, 2, 11}}},
           [](const Tensors& x) {
             return interpolate(x[0], 4, {.mode = Interpolation::cubic, .antialias = true});
           },
           [](const Arrays& x) {
             return reference::tabulate({1, 2, 4}, [&](const Shape& i) {
               double total = 0, weights = 0;
               for (int point = 0; point < 11; ++point) {
                 const double centre = static_cast<double>(i[2]) + 0.5;
                 const double weight = keys_weight((point + 0.5) * 4 / 11 - centre, -0.5);
                 total += weight * x[0][{0, i[1], point}];
                 weights += weight;
               }
               return total / weights;
             });
           }},
          {"grid_sample of affine_grid",
           {{{2, 3, 5}, -1, 1}, {{2, 1, 2}, -0.7, 0.9}},
           [](const Tensors& x) {
             return grid_sample(x[0], affine_grid(x[1], {2, 3, 4}));
           },
           [](const Arrays& x) {
             return reference::tabulate({2, 3, 4}, [&](const Shape& i) {
               const double plain = (static_cast<double>(i[2]) + 0.5) / 2 - 1;
               const double place = (x[1][{i[0], 0, 0}] * plain + x[1][{i[0], 0, 1}]) * 2.5 + 2;
               double total = 0;
               for (int point = 0; point < 5; ++point)
                 total += std::max(1 - std::abs(point - place), 0.0) * x[0][{i[0], i[1], point}];
               return total;
             });
           }}};
}

}  // namespace

Cases array_cases() {
  Cases rows;
  for (const auto part : {order_cases, total_cases, arrangement_cases, resampling_cases}) {
    for (Case& row : part()) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace glia::test
