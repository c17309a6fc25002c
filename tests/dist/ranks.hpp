#pragma once

#include "support/expect.hpp"

#include <glia/glia.hpp>
#include <glia/mpi.hpp>

// These tests run on four ranks. They only EXPECT, since a rank that left early would hang the
// rest.
namespace glia::test {

/// Runs `check` on the first `count` ranks, with a new communicator of them.
void on_ranks(int count, const std::function<void(const dist::Communicator&)>& check);

void expect_near(const Tensor& actual, const Tensor& expected, double tolerance = 0);
void expect_holds(const Tensor& actual, const std::vector<double>& expected);
void expect_failure(const std::function<void()>& action, const std::vector<std::string>& parts);
void expect_same_state(const nn::State& actual, const nn::State& expected, double tolerance);
void expect_same_history(const History& actual, const History& expected, double tolerance);

/// The same numbers on every rank.
inline Tensor numbers(const Shape& shape, std::uint64_t seed = 1) {
  return Generator(seed).normal(shape, DType::float64);
}

/// This rank's rows, if each has as many as `sizes` says.
Tensor own_rows(const Tensor& whole, const Shape& sizes, const dist::Communicator& ranks);

}  // namespace glia::test
