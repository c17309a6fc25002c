#pragma once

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

/// What the supervised task has made of a job, which is stopped before its first step.
struct Prepared : TaskSetup {
  Signature signature() const { return *model.signature(); }
  std::string log() const { return fmt::format("{}", fmt::join(notes, "\n")); }

  Config job;
};

inline Names names_in(const std::vector<Signature::Field>& fields) {
  Names names;
  for (const Signature::Field& field : fields) names.push_back(field.name);
  return names;
}

inline double score(const JobResult& result, const std::string& name) {
  for (const auto& [own, value] : result.scores) {
    if (own == name) return value;
  }
  throw Error(fmt::format("there is no '{}' in {}", name, result.scores_csv));
}

class JobTest : public ::testing::Test {
 protected:
  JobTest() { scratch.write("data.csv", "a,same,y\n1,7,10\n2,7,30\n3,7,20\n100,7,40\n"); }

  Config describe(const Names& settings = {}, const std::string& text = table_job) const {
    return read_job(scratch.write("job.toml", text), settings);
  }

  Prepared prepare(const Names& settings = {}, const std::string& text = table_job) const {
    const auto prepared = std::make_shared<Prepared>();
    prepared->job = describe(settings, text);
    const JobTask supervised = find_task("supervised");
    register_task({"watched", supervised.sections, [=](const TaskContext& context) {
                     return static_cast<TaskSetup&>(*prepared) = supervised.prepare(context);
                   }});
    run_job(Config(prepared->job).set("task", "watched"),
            {.callbacks = {{.on_start = [](Progress& progress) { progress.stop = true; }}}});
    return std::exchange(*prepared, {});
  }

  /// A job on arrays of these values.
  Prepared prepare(const Tensor& x, const Tensor& y, const std::string& layers,
                   const Names& settings = {}) const {
    write_npy(scratch.path("x.npy"), x);
    write_npy(scratch.path("y.npy"), y);
    return prepare(settings,
                   "[data]\ninputs = 'x.npy'\ntargets = 'y.npy'\n[train]\nepochs = 1\n"
                   "[model]\nlayers = [" +
                       layers + "]\n");
  }

  /// Paths in the settings start from the scratch folder too.
  JobResult run(const Names& settings, const std::string& out = "") const {
    return run_job(describe(settings),
                   {.out = out.empty() ? "" : scratch.path(out), .base = scratch.path()});
  }
  static History run(const Prepared& prepared) { return run_job(prepared.job).history; }

  ::testing::AssertionResult refused(const Names& settings, const Names& parts) const {
    EXPECT_THROW(run(settings), InputError);
    return fails([&] { run(settings); }, parts);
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

  Scratch scratch;
};

inline ::testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

}  // namespace glia::test
