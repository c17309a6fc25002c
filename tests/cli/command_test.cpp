#include "cli/command.hpp"

#include <glia/text.hpp>
#include <glia/trainer.hpp>

#include <cmath>
#include <numbers>

namespace glia::test {
namespace {

TEST_F(Command, TrainWritesARunAndPlainLines) {
  const Outcome outcome = glia("train job.toml");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(scratch.list("runs/job"), (Names{"checkpoint.safetensors", "job.toml", "loss.svg",
                                             "metrics.csv", "model.safetensors"}));
  EXPECT_EQ(metrics().names(), (Names{"epoch", "train_loss", "val_loss", "val_rmse.pressure"}));
  EXPECT_TRUE(near(metrics().numbers("epoch"), linspace(1, 20, 20, DType::float64), 1e-12));
  EXPECT_TRUE(has(outcome.out, "val_rmse.pressure\n20,"));
  EXPECT_TRUE(has(outcome.err, "\nepoch 20/20  train_loss "));
  EXPECT_EQ(outcome.err.find_first_of("\r\x1b"), std::string::npos);

  output_of("train runs/job/job.toml --out again");
  EXPECT_EQ(contents(scratch.path("again/model.safetensors")), contents(scratch.path(model)));
}

TEST_F(Command, TheBarFitsTheTerminalAndKeepsItsFigures) {
  for (const unsigned short columns : {120, 50}) {
    const std::string bar = first_bar(columns);
    EXPECT_LT(bar.size(), columns);
    for (const char* part : {"loss ", "/s", " left"}) EXPECT_TRUE(has(bar, part));
    EXPECT_EQ(bar.find('[') != std::string::npos, columns == 120) << bar;
  }
}

TEST_F(Command, TheValidationErrorIsInTheTargetsUnits) {
  output_of("train job.toml --set train.steps=1 --set 'validation={file=\"data.csv\"}'");
  const Tensor error = table_from("predict " + model + " data.csv").numbers("pressure") -
                       read_array(scratch.path("data.csv"), "pressure");
  EXPECT_TRUE(holds(metrics().numbers("val_rmse.pressure"),
                    {sqrt(mean(square(error))).item<double>()}, 1e-5));
}

TEST_F(Command, PredictTakesAndGivesTheUsersUnits) {
  output_of("train job.toml");
  scratch.write("named.csv", "note;B;a\nx;1;2,5\ny;0;4\n");
  scratch.write("bare.txt", "2.5 1\n4 0\n");
  write_npy(scratch.path("both.npy"), tensor({2.5, 1.0, 4.0, 0.0}, {2, 2}));
  write_npy(scratch.path("a.npy"), tensor({2.5, 4.0}));
  write_npy(scratch.path("b.npy"), tensor({1, 0}));
  save(TensorMap{{"b", tensor({1, 0})}, {"a", tensor({2.5, 4.0})}}, scratch.path("ab.safetensors"));
  for (const char* input : {"named.csv", "bare.txt", "both.npy", "a.npy b.npy", "ab.safetensors"}) {
    const Table table = table_from(fmt::format("predict {} {}", model, input));
    EXPECT_TRUE(holds(table.numbers("pressure"), {1105, 1200}, 1e-5)) << input;
  }
  EXPECT_EQ(output_of("predict " + model + " bare.txt both.npy -o out.npy"), "");
  EXPECT_TRUE(holds(read_array(scratch.path("out.npy")), {1105, 1200, 1105, 1200}, 1e-5));
  EXPECT_TRUE(refused("predict " + model + " a.npy", "a.npy: there is no array 'b'"));
  write_npy(scratch.path("sample.npy"), tensor({2.5, 4.0}));
  output_of("predict " + model + " sample.npy -o one.csv");
  EXPECT_TRUE(holds(read_array(scratch.path("one.csv")), {1045}, 1e-5));

  const Predictor predictor(scratch.path(model));
  EXPECT_EQ(predictor.input_names(), (Names{"a", "b"}));
  EXPECT_TRUE(holds(predictor(tensor({2.5F, 1.0F}, {1, 2})), {1105}, 1e-5));
}

TEST_F(Command, PredictRefusesWhatDoesNotFit) {
  output_of("train job.toml --set train.epochs=1");
  scratch.write("other.csv", "a,c\n1,2\n");
  scratch.write("wide.csv", "1,2,3\n");
  write_npy(scratch.path("wide.npy"), ones({2, 3}));
  write_npy(scratch.path("nan.npy"), full({3, 2}, NAN));
  const std::string predict = "predict " + model;
  EXPECT_TRUE(refused(predict + " other.csv", "other.csv: there is no column 'b'"));
  EXPECT_TRUE(refused(predict + " wide.csv", "3 columns, but the model takes 2"));
  EXPECT_TRUE(
      refused(predict + " wide.npy",
              "wide.npy has samples of shape [3], but the model has 'input' in samples of [2]"));
  EXPECT_TRUE(refused(predict + " nan.npy", "nan.npy: sample 0"));
  EXPECT_TRUE(refused(predict + " data.csv -o out.txt", ".csv, .npy, .h5 or .nc"));
  EXPECT_TRUE(refused(predict + " data.csv -o absent/out.csv", "no folder 'absent'"));
  EXPECT_TRUE(refused(predict + " data.csv -o ./data.csv", "also an input"));
  EXPECT_TRUE(refused("predict data.csv data.csv", "not safetensors"));
}

TEST_F(Command, PredictTakesARunsFolderAndSaysWhatItCounted) {
  output_of("train job.toml --set data.missing=drop");
  scratch.write("new.csv", "alpha,b\n1,1\n,1\n20,0\n");
  const Outcome outcome = glia("predict runs/job new.csv --input a=alpha");
  const std::vector<double> values =
      read_table(scratch.write("out.csv", outcome.out), {.allow_missing = true})
          .numbers("pressure")
          .to_vector<double>();
  EXPECT_NEAR(values[0], 1030, 0.01);
  EXPECT_TRUE(std::isnan(values[1]));
  EXPECT_EQ(outcome.err,
            "glia: 1 of 3 samples lack an input, so their predictions are missing\n"
            "glia: 1 of 3 samples lie outside the ranges of the training data\n");
  EXPECT_TRUE(refused("predict runs/job new.csv --input alpha", "expected NAME=ARRAY"));
  EXPECT_EQ(glia("predict runs/job /dev/stdin --input a=alpha", "cat new.csv |").out, outcome.out);
}

TEST_F(Command, AClassifierKeepsItsTextLabels) {
  for (const std::string loss : {"cross_entropy", "binary_cross_entropy_with_logits"}) {
    output_of(
        fmt::format("train job.toml --out {0} --set train.loss={0} --set model.layers.0.out={1}{2}",
                    loss, loss == "cross_entropy" ? 2 : 1, as_classifier));
    EXPECT_EQ(metrics(loss).numbers("val_accuracy")[99].item<double>(), 1);
    scratch.write("new.csv", "a,b\n0,1\n9,1\n");
    const Table table = table_from("predict " + loss + "/model.safetensors new.csv");
    EXPECT_EQ(table.names(), (Names{"class", "probability.=low", "probability.high, \"é\""}));
    EXPECT_EQ(table.text("class"), (Names{"'=low", "high, \"é\""}));
    EXPECT_TRUE(holds(table.numbers("probability.=low"), {1, 0}, 0.01));
  }
}

TEST_F(Command, ALoadedModelKeepsItsNormalisationAndFrozenLayers) {
  output_of("train job.toml");
  scratch.write("shifted.csv", "pressure,b,a\n1600,0,10\n1680,1,12\n");
  scratch.write("tune.toml", R"(
      data = { file = "shifted.csv", targets = "pressure" }
      model = { from = "runs/job/model.safetensors", freeze = ["*.weight"] }
      train = { optimizer = "sgd", lr = 0.4, epochs = 20 })");
  output_of("train tune.toml");
  const std::string tuned = "runs/tune/model.safetensors";
  EXPECT_TRUE(near(read_array(scratch.path(tuned), "0.weight"),
                   read_array(scratch.path(model), "0.weight")));
  EXPECT_TRUE(holds(table_from("predict " + tuned + " shifted.csv").numbers("pressure"),
                    {1600, 1680}, 1e-5));
  output_of("train tune.toml --out swapped --set 'data.inputs=[\"b\",\"a\"]'");
  EXPECT_EQ(output_of("predict swapped shifted.csv"), output_of("predict runs/tune shifted.csv"));
}

TEST_F(Command, WeightsFromElsewhereLoadIntoLayers) {
  save(TensorMap{{"0.weight", tensor({50.0F, -20.0F}, {1, 2})}, {"0.bias", tensor({1000.0F})}},
       scratch.path("torch.safetensors"));
  output_of("train job.toml --set model.from=torch.safetensors --set data.normalize=none");
  EXPECT_EQ(max(metrics().numbers("val_loss")).item<double>(), 0);
}

TEST_F(Command, EarlyStoppingKeepsTheBestWeights) {
  // The better the model fits the training rows, the further it is from this one.
  scratch.write("odd.csv", "a,b,pressure\n9,0,500\n");
  output_of(
      "train job.toml --set train.lr=0.01 --set train.early_stopping=2 --set "
      "'validation={file=\"odd.csv\"}'");
  ASSERT_EQ(metrics().rows(), 3);
  const Tensor error = table_from("predict " + model + " odd.csv").numbers("pressure") - 500;
  EXPECT_TRUE(near(error[0], metrics().numbers("val_rmse.pressure")[0], 1e-5));
}

TEST_F(Command, ARunNeverOverwritesAnother) {
  output_of("train job.toml --set train.epochs=1");
  const std::string before = contents(scratch.path(model));
  EXPECT_TRUE(refused("train job.toml", "runs/job already holds"));
  EXPECT_EQ(contents(scratch.path(model)), before);
  EXPECT_TRUE(refused("train job.toml --out .", "job.toml"));
  std::filesystem::create_directory(scratch.path("busy"));
  EXPECT_TRUE(
      has(glia("train job.toml --out busy", "flock busy").err, "another run is using busy"));
  EXPECT_TRUE(has(contents(scratch.path("job.toml")), "epochs = 20"));
}

TEST_F(Command, NothingReplacesAFileThatItDidNotWrite) {
  for (const std::string resume : {"", " --resume"})
    EXPECT_TRUE(refused("train job.toml --out ." + resume, "job.toml that no run wrote"));
  std::filesystem::create_directory(scratch.path("other"));
  scratch.write("other/metrics.csv", "epoch,train_loss,val_loss\n1,2,3\n");
  EXPECT_TRUE(refused("train job.toml --out other --resume", "metrics.csv that no run wrote"));

  output_of("train job.toml --set train.epochs=1");
  EXPECT_TRUE(refused("predict runs/job data.csv -o runs/job/metrics.csv", "history of a run"));
  Trainer solver(scratch.path(model));
  solver.optimizer();
  solver.save(scratch.path(model));
  EXPECT_TRUE(
      refused("train job.toml --set train.epochs=1 --resume", "safetensors that no run wrote"));
  std::filesystem::copy(scratch.path("runs/job/checkpoint.safetensors"), scratch.path());
  EXPECT_TRUE(refused("train job.toml --out . --resume", "job.toml that no run wrote"));
}

TEST_F(Command, ALossThatOverflowsKeepsTheLastGoodFiles) {
  const Outcome outcome = glia("train job.toml --set train.lr=20");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(has(outcome.err, " at step "));
  EXPECT_TRUE(has(outcome.err, fmt::format("holds the weights of epoch {}", metrics().rows())));
  EXPECT_GT(metrics().rows(), 1);
  EXPECT_EQ(table_from("predict " + model + " data.csv").numbers("pressure").numel(), 60);

  EXPECT_EQ(glia("train job.toml --out at-once --set train.lr=1e30").status, 1);
  EXPECT_EQ(scratch.list("at-once"), Names{});
}

TEST_F(Command, AFileThatCannotBeWrittenIsAFailure) {
  const Outcome outcome = glia(
      "train job.toml --set 'model.layers=[{type=\"linear\",out=9000},{type=\"linear\",out=1}]'"
      " --set train.lr=0",
      "ulimit -f 16 &&");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(has(outcome.err, "model.safetensors: cannot write the file: File too large"));
  EXPECT_EQ(scratch.list("runs/job"), Names{});
}

TEST_F(Command, AModelThatMasksPredictsWithGaps) {
  scratch.write("gaps.csv", "a,b\n,1\n4.5,1\n");
  output_of("train job.toml --out strict");
  EXPECT_TRUE(refused("predict strict/model.safetensors gaps.csv", "gaps.csv:2: column 1"));
  output_of("train job.toml --set data.missing=mask --set 'validation={file=\"data.csv\"}'");
  // A gap stands for the mean.
  EXPECT_TRUE(
      holds(table_from("predict " + model + " gaps.csv").numbers("pressure"), {1205, 1205}, 1e-5));
}

#ifdef GLIA_WITH_HDF5
TEST_F(Command, ClimateOutputGoesFromNetcdfToHdf5) {
  std::filesystem::copy("../io/fixtures/netcdf4.nc", scratch.path("in.nc"));
  scratch.write("columns.toml", R"(
      [data]
      file = "*.nc"
      inputs = "values"
      targets = "/ocean/salt"
      sample_dims = ["time", "column"]
      [model]
      layers = [{ type = "linear", out = 3 }]
      [train]
      lr = 0.05
      epochs = 300)");
  output_of("train columns.toml");
  output_of("predict runs/columns/model.safetensors in.nc -o out.h5");
  const Tensor expected =
      reshape(permute(read_array(scratch.path("in.nc"), "values"), {0, 2, 1}), {8, 3});
  EXPECT_TRUE(
      near(read_array(scratch.path("out.h5"), "ocean/salt"), expected.to(DType::float64), 1e-3));
  std::filesystem::copy("../io/fixtures/fields.h5", scratch.path("fields.h5"));
  EXPECT_TRUE(has(output_of("inspect fields.h5"), "[time 2, 3, x 4]"));
  EXPECT_TRUE(has(output_of("inspect in.nc"), "1 not finite"));
  output_of("train runs/columns/job.toml --out again");
  EXPECT_EQ(contents(scratch.path("again/metrics.csv")),
            contents(scratch.path("runs/columns/metrics.csv")));
}
#endif

TEST_F(Command, InspectCountsTheGapsOfATable) {
  scratch.write("gaps.csv", "x,kind\n1,a\n,b\n,\nNA,\n3,a\n");
  EXPECT_EQ(output_of("inspect gaps.csv"),
            "name  dtype    shape  min  max  mean\n"
            "x     float64  [5]    1    3    2     3 missing\n"
            "kind  text     [5]    -    -    -     2 missing\n");
}

TEST_F(Command, SaysHowItReadATable) {
  std::string table = "Run 3\n\"a\" \"b\" \"pressure\"\n";
  for (int i = 1; i <= 20; ++i) table += fmt::format("\"{}\" {} {} {}\n", i, i % 5, i % 3, i);
  scratch.write("data.csv", table);
  for (const char* command : {"inspect data.csv", "train job.toml", "predict runs/job data.csv"}) {
    const Outcome outcome = glia(command);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(has(outcome.err, "data.csv is read with spaces between cells, line 1 left out"));
  }
}

TEST_F(Command, InspectDescribesData) {
  const Config report = config_from_json(output_of("inspect data.csv --json"), "");
  const std::vector<Config>& columns = report["arrays"].items();
  ASSERT_EQ(columns.size(), 4);
  EXPECT_EQ(columns[0], (Config{{"name", "a"},
                                {"dtype", "float64"},
                                {"shape", Shape{60}},
                                {"min", 0.0},
                                {"max", 9.0},
                                {"mean", 4.5}}));
  EXPECT_EQ(columns[3].get<std::string>("dtype"), "text");

  write_npy(scratch.path("x.npy"), tensor({1.0F, NAN, 2.0F}));
  EXPECT_EQ(output_of("inspect x.npy --json"),
            R"({"arrays":[{"name":"x","dtype":"float32","shape":[3],"min":1.0,"max":2.0,)"
            R"("mean":1.5,"not_finite":1}]})"
            "\n");
  scratch.write("units.csv", "\x1b[2Ja,b\nm,s\n1,2\n");
  EXPECT_TRUE(refused("inspect units.csv", "skip_lines"));
  EXPECT_TRUE(has(output_of("inspect --skip-lines 2 units.csv"), "\n\\x1b[2Ja  float64"));
}

/// The fixture was written by `glia train` of version 0.1. It is never to be written again.
TEST_F(Command, AModelOfFormatVersion1StillOpens) {
  const std::string fixture = std::filesystem::absolute("fixtures/version1.safetensors");
  const Table table = table_from("predict '" + fixture + "' data.csv");
  // What it predicted when it was saved.
  EXPECT_TRUE(
      holds(slice(table.numbers("pressure"), 0, 0, 3), {1001.89427, 1048.46479, 1100.50388}, 1e-6));
  const std::string text = output_of("inspect '" + fixture + "'");
  for (const char* part : {"residual    [any, 8]  72", "target  pressure", "2.0.weight"})
    EXPECT_TRUE(has(text, part));
}

TEST_F(Command, AModelSavedFromCppPredicts) {
  const nn::Linear linear(2, 2);
  save(linear, scratch.path("linear.safetensors"));
  scratch.write("x.csv", "p,q\n1,0\n");
  EXPECT_TRUE(holds(table_from("predict linear.safetensors x.csv").numbers("output.1"),
                    {linear(tensor({1.0F, 0.0F}))[1].item<double>()}, 1e-6));
}

TEST_F(Command, AModelFromCppWithASignatureIsLikeAJobs) {
  const nn::Linear linear(2, 1);
  linear.set_flat_parameters(tensor({10.0F, 1.0F, 0.0F}));
  save(linear.with_signature({{{"q"}, {.name = "p", .units = "Pa"}}, {{"drag"}}}),
       scratch.path("named.safetensors"));
  scratch.write("x.csv", "p,q\n1,2\n");
  EXPECT_EQ(output_of("predict named.safetensors x.csv"), "drag\n21\n");
  EXPECT_TRUE(has(output_of("inspect named.safetensors"), "Pa\ntarget  drag"));
}

TEST_F(Command, TheExampleJobsRunInMiniature) {
  const std::string examples = std::filesystem::absolute("../../examples");
  write_npy(scratch.path("images.npy"), randint(0, 256, {10, 28, 28}).to(DType::uint8));
  write_npy(scratch.path("labels.npy"), arange(10));
  for (const std::string name : {"fashion_mnist", "fashion_cnn"}) {
    output_of(fmt::format("train '{0}/{1}.toml' --set data={2} --set validation={2}", examples,
                          name, R"('{inputs="images.npy", targets="labels.npy"}')"));
    const std::vector<double> losses =
        metrics("runs/" + name).numbers("val_loss").to_vector<double>();
    EXPECT_LT(losses.back(), losses.front());
  }
  output_of("train '" + examples +
            "/airfoil.toml' --set train.epochs=20 --set data.file=data.csv"
            " --set data.targets=pressure --set 'data.inputs=[\"a\",\"b\"]'");
  EXPECT_LT(metrics("runs/airfoil").numbers("val_loss")[19].item<double>(), 0.05);
}

TEST_F(Command, WrongArgumentsExitWith2) {
  EXPECT_TRUE(refused("", "subcommand"));
  EXPECT_TRUE(refused("trian job.toml", "did you mean 'train'"));
  EXPECT_TRUE(refused("train", "job"));
  EXPECT_TRUE(refused("train absent.toml", "absent.toml: cannot open"));
  EXPECT_TRUE(refused("train job.toml --threads 0", "--threads"));
  EXPECT_TRUE(refused("train job.toml --device cuda:99", "--device cuda:99"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("runs")));
  EXPECT_TRUE(has(output_of("--help"), "predict"));
}

TEST_F(Command, PredictTakesAPatternAndNamesAMissingInput) {
  output_of("train job.toml");
  write_npy(scratch.path("x1.npy"), ones({3, 2}));
  write_npy(scratch.path("x2.npy"), ones({4, 2}));
  EXPECT_EQ(table_from("predict " + model + " 'x?.npy'").rows(), 7);
  write_npy(scratch.path("x2.npy"), tensor<double>({1, 2, 3, NAN}, {2, 2}));
  EXPECT_TRUE(
      refused("predict " + model + " x2.npy", "sample 1 (counting from 0) holds nan in 'b'"));
}

#ifdef GLIA_WITH_HDF5
TEST_F(Command, PredictionsThatOutgrowTheDiskAreAFailure) {
  output_of("train job.toml --set train.epochs=1");
  write_npy(scratch.path("x.npy"), ones({100'000, 2}));
  const Names before = scratch.list();
  for (const std::string out : {"out.csv", "out.npy", "out.h5"}) {
    const Outcome outcome = glia("predict runs/job x.npy -o " + out, "ulimit -f 64 &&");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_TRUE(has(outcome.err, out + ": cannot write the file: File too large"));
  }
  EXPECT_EQ(scratch.list(), before);
}

TEST_F(Command, PredictHoldsToTheDimensionsOfTraining) {
  for (const char* file : {"square1.nc", "square2.nc", "square3.nc"}) {
    std::filesystem::copy(std::string("../io/fixtures/") + file, scratch.path());
  }
  const std::string job =
      R"(train job.toml --set 'validation={fraction=0.5}' --set 'model.layers=["flatten",{type="linear",out=1}]' )";
  output_of(job + R"(--set 'data={file="square1.nc",targets="energy"}')");
  const std::string predict = "predict " + model;
  EXPECT_TRUE(refused(predict + " square2.nc", "the model has them in the order 'y', 'x'"));
  EXPECT_EQ(table_from(predict + " square1.nc").rows(), 2);

  output_of(
      job +
      R"(--out rows --set 'data={file="square1.nc",inputs="u",targets="u",sample_dims=["time","y"]}' --set model.layers.1.out=2)");
  write_hdf5(scratch.path("flat.h5"), {{"u", ones({5, 2})}});
  EXPECT_EQ(table_from("predict rows/model.safetensors flat.h5").rows(), 5);
  EXPECT_TRUE(refused("predict rows/model.safetensors square3.nc", "no dimension 'y'"));
}
#endif

TEST_F(Command, AFieldModelPredictsOnOtherGrids) {
  const auto waves = [](const Tensor& phases, const Shape& grid, double period) {
    const Tensor across = arange(grid[1], DType::float32) * (2 * std::numbers::pi / period);
    return broadcast_to(sin(across + phases), {phases.size(0), grid[0], grid[1]});
  };
  const Tensor phases = reshape(linspace(0, 6, 32), {32, 1, 1}), fresh = phases + 0.1;
  write_npy(scratch.path("u.npy"), waves(phases, {6, 8}, 8));
  // Learns to move a wave of 8 points on by `turn`, and then gets one of `period` points.
  const auto error_of = [&](const std::string& layer, double turn, double period) {
    write_npy(scratch.path("v.npy"), waves(phases + turn, {6, 8}, 8));
    write_npy(scratch.path("other.npy"), waves(fresh, {7, 13}, period));
    scratch.write("field.toml", fmt::format(R"(
        data = {{ inputs = "u.npy", targets = "v.npy", dynamic = [-2, -1] }}
        model.layers = [{{ {}, out = 1, width = 6, depth = 1 }}]
        train = {{ lr = 0.01, batch = 8, epochs = 60 }})",
                                            layer));
    output_of(fmt::format("train field.toml --out run{}", period));
    output_of(fmt::format("predict run{} other.npy -o out.npy", period));
    const Tensor expected = waves(fresh + turn, {7, 13}, period);
    const Tensor miss = read_array(scratch.path("out.npy")).to(DType::float32) - expected;
    return (norm(miss) / norm(expected)).item<double>();
  };
  // For an FNO the new grid is finer, and for a U-Net it is larger.
  EXPECT_LT(error_of("type = 'fno', modes = [2, 4]", std::numbers::pi / 2, 13), 0.1);
  EXPECT_LT(error_of("type = 'unet', dimensions = 2", std::numbers::pi, 8), 0.2);
}

}  // namespace
}  // namespace glia::test
