// Jobs on many files, on data with gaps, and on data that do not fit the budget.
#include "job/jobs.hpp"
#include "support/limits.hpp"

#include <cmath>

namespace glia::test {
namespace {

using JobData = JobTest;

TEST_F(JobData, APatternOfTablesIsOneTable) {
  const History whole = run(prepare());
  scratch.write("part2.csv", "Y;A;same\n20;3;7\n40;100;7\n");
  scratch.write("part1.csv", "a,same,y\n1,7,10\n2,7,30\n");
  EXPECT_EQ(run(prepare({"data.file=" + scratch.path("part*.csv")})).batch_losses,
            whole.batch_losses);
  scratch.write("part3.csv", "a,y\n1,2\n");
  EXPECT_TRUE(refused({"data.file=" + scratch.path("part*.csv")}, {"part3.csv", "'same'"}));
  EXPECT_TRUE(refused({"data.file=none*.csv"}, {"no file matches"}));
}

TEST_F(JobData, RowsOfOneTimeStayOnOneSide) {
  scratch.write("data.csv", "time,y\n1,1\n2,2\n3,3\n1,1\n2,2\n3,3\n");
  const Prepared parts = prepare({"validation.fraction=0.5"});
  const auto held = all_of(parts.options.validation)["targets"].to_vector<double>();
  ASSERT_EQ(held.size(), 2);
  EXPECT_EQ(held[0], held[1]);
  scratch.write(
      "data.csv",
      "time,a,y\n1/2/01,1,1\n2/2/01,2,2\n3/2/01,3,3\n1/2/01,4,1\n2/2/01,5,2\n3/2/01,6,3\n");
  EXPECT_EQ(prepare({"validation.fraction=0.5", "data.inputs=a"}).training.size(), 4);
  scratch.write("data.csv", "time,y\n1,1\n1,2\n2,3\n,4\n");
  EXPECT_TRUE(refused({"validation.fraction=0.5", "data.missing=mask"}, {"group = false"}));
}

TEST_F(JobData, ARolloutWithoutTimesSaysHowToCountRows) {
  EXPECT_TRUE(
      refused({"task=rollout", "data={file='data.csv', state='y'}", "validation.fraction=0.5"},
              {"no column 'time'", "time = 0"}));
}

TEST_F(JobData, DroppingGivesTheRunOfACleanFile) {
  const History clean = run(prepare({"validation.fraction=0.3"}));
  scratch.write("data.csv",
                "a,same,y\n5,,1\n1,7,10\n2,7,30\nNA,1,2\n8,8,NaN\n3,7,20\n100,7,40\n9,9,\n");
  EXPECT_TRUE(refused({}, {"data.csv:6: column 3", "missing = \"drop\""}));
  const Prepared job = prepare({"validation.fraction=0.3", "data.missing=drop"});
  EXPECT_EQ(job.log(), "4 samples with missing values are dropped");
  EXPECT_EQ(run(job).epochs[0].val_loss, clean.epochs[0].val_loss);
  scratch.write("data.csv", "a,y\n1,\n,2\n");
  EXPECT_TRUE(refused({"data.missing=drop"}, {"no sample is left", "'a', 'y'"}));
  scratch.write("data.csv", "a,y\n1,2\ninf,2\noops,2\n");
  EXPECT_TRUE(refused({"data.missing=drop"}, {"data.csv:3", "not finite"}));
}

TEST_F(JobData, TablesWithoutAHeaderMustBeEquallyWide) {
  scratch.write("part1.csv", "1,2\n3,4\n");
  scratch.write("part2.csv", "1,0,2\n3,0,4\n");
  EXPECT_TRUE(refused({"data.file=" + scratch.path("part*.csv"), "data.targets=column2"},
                      {"part2.csv has 3 columns", "part1.csv has 2"}));
}

TEST_F(JobData, ARowOfEmptyCellsKeepsTheFilesInStep) {
  const Names files{
      fmt::format("data={{inputs='{}', targets='{}', missing='drop', normalize='none'}}",
                  scratch.write("x.csv", "a,b\n1,1\n,\n3,3\n\n4,4\n,\n"),
                  scratch.write("y.csv", "y\n10\n20\n\"\"\n40\n\n"))};
  const Batch kept = all_of(prepare(files).training);
  EXPECT_TRUE(holds(kept["inputs"], {1, 1, 4, 4}));
  EXPECT_TRUE(holds(kept["targets"], {10, 40}));
  EXPECT_TRUE(refused({files[0], "data.missing=error"}, {"y.csv:4", "missing = \"drop\""}));
  scratch.write("y.csv", "y\n10\n20\n\n40\n");
  EXPECT_TRUE(refused(files, {"y.csv:4", "a blank line or a missing value"}));
}

TEST_F(JobData, ATargetThatIsMissingThroughoutCannotBeMasked) {
  scratch.write("data.csv", "a,y\n1,\n2,NaN\n");
  EXPECT_TRUE(refused({"data.missing=mask"}, {"'y' has only missing values"}));
}

TEST_F(JobData, MaskingLeavesGapsOutOfTheStatisticsTheLossAndTheMetrics) {
  const Tensor x = tensor<double>({1, NAN, 3, NAN, NAN, NAN}, {3, 2});
  const Tensor y = tensor<double>({NAN, 10, 4, 30, 8, NAN}, {3, 2});
  const std::string layer = "{type='linear', out=2}";
  EXPECT_TRUE(fails([&] { prepare(x, y, layer); }, {"x.npy: sample 0", "\"mask\""}));
  const Prepared job =
      prepare(x, y, layer,
              {"data.missing=mask", "train.lr=0", "validation.inputs=" + scratch.path("x.npy"),
               "validation.targets=" + scratch.path("y.npy")});
  EXPECT_TRUE(mentions(job.log(), "6 missing values are masked\nvalidation: 6 missing values"));
  EXPECT_EQ(job.signature().outputs[0].shift, (std::vector{6.0, 20.0}));
  EXPECT_TRUE(holds(all_of(job.training)["inputs"], {-1, 0, 1, 0, 0, 0}));
  const auto clear = [](const Progress& progress) {
    progress.model.set_flat_parameters(zeros_like(progress.model.flat_parameters()));
  };
  const JobResult result = run_job(job.job, {.callbacks = {{.on_start = clear}}});
  EXPECT_EQ(score(result, "train_loss"), 1);
  EXPECT_NEAR(score(result, "val_rmse.y"), std::sqrt((4 + 100) / 2.0), 1e-12);
}

TEST_F(JobData, AMaskedLabelIsNoClass) {
  scratch.write("data.csv", "a,y\n1,NA\n2,\n3,EU\n");
  const Prepared job =
      prepare({"data.missing=mask", "train.loss=cross_entropy", "model.layers.2.out=2"});
  EXPECT_EQ(job.signature().outputs[0].classes, (Names{"EU", "NA"}));
  EXPECT_TRUE(holds(all_of(job.training)["targets"], {1, -100, 0}));
}

TEST_F(JobData, SamplesMayLieAlongOtherAxes) {
  const Tensor x = randn({4, 3, 5}), y = randn({5, 4});
  const std::string layer = "{type='linear', out=1}";
  const History flat =
      run(prepare(reshape(permute(x, {0, 2, 1}), {20, 3}), flatten(transpose(y)), layer));
  const auto targets = [&](const char* dims) {
    return fmt::format("data.targets={{file='{}', sample_dims={}}}", scratch.path("y.npy"), dims);
  };
  EXPECT_EQ(run(prepare(x, y, layer, {"data.sample_dims=[0,2]", targets("[1,0]")})).batch_losses,
            flat.batch_losses);
  EXPECT_TRUE(fails(
      [&] {
        prepare(x, y, layer, {"data.sample_dims=[0,2]", targets("[0,1]")});
      },
      {"5 x 4 samples", "4 x 5"}));
}

TEST_F(JobData, DataBeyondTheBudgetAreStreamed) {
  const Names plain{"train.shuffle=false", "train.batch=100",
                    "validation={fraction=0.1, split='tail'}"};
  const std::string layer = "{type='linear', out=1}";
  History in_memory = run(prepare(randn({20'000, 50}), randn({20'000}), layer, plain));
  Names settings = plain;
  settings.push_back("memory.host_budget=3MB");
  const Budget restore({});
  const JobResult streamed = run_job(read_job(scratch.path("job.toml"), settings));
  EXPECT_TRUE(streamed.job["data"].contains("stream"));
  EXPECT_EQ(streamed.history.batch_losses, in_memory.batch_losses);
  EXPECT_LE(memory::report().host.peak_bytes, 3'100'000);
  EXPECT_EQ(memory::options().host_budget, 0);
}

}  // namespace
}  // namespace glia::test
