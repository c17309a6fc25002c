#pragma once

#include "job/job.hpp"
#include "job/job_file.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <fmt/format.h>

namespace glia::test {

using Names = std::vector<std::string>;

constexpr const char* table_job = R"([data]
file = "data.csv"
targets = ["y"]

[model]
layers = [
  { type = "linear", out = 4 },
  { type = "relu" },
  { type = "linear", out = 1 },
]

[train]
epochs = 1
)";

class JobTest : public ::testing::Test {
 protected:
  JobTest() { scratch.write("data.csv", "a,same,y\n1,7,10\n2,7,30\n3,7,20\n100,7,40\n"); }

  job::Job prepare(const Names& settings = {}, const std::string& text = table_job) const {
    return job::prepare(job::read_job_file(scratch.write("job.toml", text), settings));
  }

  /// A job on arrays of these values.
  job::Job prepare(const Tensor& x, const Tensor& y, const std::string& layers,
                   Names settings = {}) const {
    write_npy(scratch.path("x.npy"), x);
    write_npy(scratch.path("y.npy"), y);
    return prepare(settings,
                   "[data]\ninputs = 'x.npy'\ntargets = 'y.npy'\n[train]\nepochs = 1\n"
                   "[model]\nlayers = [" +
                       layers + "]\n");
  }

  ::testing::AssertionResult refused(const Names& settings, const Names& parts) const {
    EXPECT_THROW(prepare(settings), InputError);
    return fails([&] { prepare(settings); }, parts);
  }

  ::testing::AssertionResult refused_with(const std::string& from, const std::string& to,
                                          const Names& parts) const {
    std::string text = table_job;
    text.replace(text.find(from), from.size(), to);
    EXPECT_THROW(prepare({}, text), InputError);
    return fails([&] { prepare({}, text); }, parts);
  }

  static Batch all_of(const Dataset& data) {
    return data.batch(arange(data.size()).to_vector<std::int64_t>());
  }

  static History run(const job::Job& job) {
    return train(job.model, job.training, job.optimizer.value(), job.options);
  }

  Scratch scratch;
};

}  // namespace glia::test
