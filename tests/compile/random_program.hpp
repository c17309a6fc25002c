#pragma once

#include <glia/cell.hpp>
#include <glia/tensor.hpp>

#include <functional>
#include <random>
#include <string>
#include <vector>

namespace glia::test {

using Tensors = std::vector<Tensor>;

/// A random function of arguments and cells. Most of its values are small whole numbers, which
/// every order of evaluation gives exactly, so that it can also branch on them and round them.
struct RandomProgram {
  /// One evaluation in progress.
  struct Run {
    const Tensors& arguments;
    std::vector<Cell>& cells;
    Tensors values = {};
  };
  /// Gives the next value.
  using Step = std::function<Tensor(const Run&)>;

  static RandomProgram make(std::uint32_t seed);

  Tensors draw_arguments(std::mt19937& random) const;
  std::vector<Cell> make_cells() const;
  Tensors operator()(const Tensors& arguments, std::vector<Cell>& cells) const;

  std::vector<TensorType> argument_types;
  Tensors initial_cells;
  std::vector<Step> steps;
  /// Places among the values.
  std::vector<std::size_t> results;
  /// A line per step.
  std::string text;
};

}  // namespace glia::test
