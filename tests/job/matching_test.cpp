// What a job must not mix up or give away: variables, files, and the two parts of the data.
#include "job/jobs.hpp"

#include <filesystem>

namespace glia::test {
namespace {

class JobMatching : public JobTest {
 protected:
  JobMatching() {
    write("tp", {{"t", t}, {"p", p}, {"y", y}});
    write("pt", {{"p", p}, {"t", t}, {"y", y}});
  }

  void write(const std::string& stem, const TensorMap& arrays) const {
    save(arrays, scratch.path(stem + ".safetensors"));
  }

  const Tensor t = 280 + Generator(1).normal({40}), p = 1000 + 50 * Generator(2).normal({40});
  const Tensor y = 2 * t - p / 100;
  const std::string on_tp = "data.file=tp.safetensors";
};

TEST_F(JobMatching, FineTuningFindsVariablesByName) {
  run({on_tp}, "first");
  const auto losses = [&](const std::string& data) {
    return run({"model={from='first'}", "data=" + data}).history.batch_losses;
  };
  const std::vector<double> expected = losses("{file='tp.safetensors'}");
  EXPECT_EQ(losses("{file='pt.safetensors'}"), expected);
  EXPECT_EQ(losses("{file='pt.safetensors', inputs=['p', 't'], targets='y'}"), expected);
  write_npy(scratch.path("t.npy"), t);
  write_npy(scratch.path("p.npy"), p);
  write_npy(scratch.path("y.npy"), y);
  EXPECT_EQ(losses("{inputs=['p.npy', 't.npy'], targets='y.npy'}"), expected);

  write("other", {{"T", t}, {"p", p}, {"y", y}});
  EXPECT_TRUE(
      refused({"model={from='first'}", "data.file=other.safetensors", "data.inputs=['T', 'p']"},
              {"other.safetensors", "'t', 'p'", "'T', 'p'"}));
  EXPECT_EQ(losses("{file='other.safetensors', inputs=[{variable='T', name='t'}, 'p']}"), expected);
}

TEST_F(JobMatching, ValidationInputsMayComeInAnyOrder) {
  const auto loss = [&](const std::string& section) {
    return score(run({on_tp, "validation=" + section}), "val_loss");
  };
  const double expected = loss("{file='pt.safetensors'}");
  EXPECT_EQ(loss("{file='pt.safetensors', inputs=['p', 't']}"), expected);
  write("test", {{"p_test", p}, {"t_test", t}, {"y_test", y}, {"q", p}});
  EXPECT_EQ(loss("{file='test.safetensors', inputs=['p_test', 't_test'], targets='y_test'}"),
            expected);
  EXPECT_TRUE(refused(
      {on_tp, "validation={file='test.safetensors', inputs=['t_test', 'q'], targets='y_test'}"},
      {"'t', 'p'", "'q'"}));
}

TEST_F(JobMatching, OnlyATablesHeaderMayBeSpeltAnotherWay) {
  scratch.write("test.csv", "SAME,A,y\n7,26.5,25\n");
  const Prepared job = prepare(
      {}, std::string(table_job) + "[validation]\nfile = 'test.csv'\ninputs = ['SAME', 'A']");
  EXPECT_TRUE(holds(all_of(job.options.validation)["inputs"], {0, 0}));
  EXPECT_TRUE(refused({"data.inputs=[\"a'\"]"}, {"'a''"}));
  EXPECT_TRUE(refused({on_tp, "data.inputs='T'"}, {"'T'"}));
}

TEST_F(JobMatching, AHeaderOfNumbersIsFoundInTheValidationFile) {
  scratch.write("data.csv", "400,500,600\n1,2,3\n2,1,4\n");
  scratch.write("test.csv", "500,400,600\n1,2,3\n");
  const Prepared job = prepare(
      {"data.header=true", "data.targets='600'", "validation.file=" + scratch.path("test.csv")});
  EXPECT_TRUE(holds(all_of(job.options.validation)["inputs"], {1, -1}));
}

TEST_F(JobMatching, PositionsMustNotContradictTheTextAboveThem) {
  scratch.write("x.txt", "# same,a\n7 1\n7 2\n");
  scratch.write("y.txt", "10\n30\n");
  EXPECT_TRUE(
      refused({"validation={inputs='x.txt', targets='y.txt'}"}, {"x.txt:1", "'same', 'a'"}));
  EXPECT_NO_THROW(
      run({"validation={file='x.txt', inputs=['column2', 'column1'], targets={file='y.txt'}}"}));

  scratch.write("x2.txt", "# a,same\n1 7\n2 7\n");
  EXPECT_TRUE(refused(
      {"data={inputs='x.txt', targets='y.txt'}", "validation={inputs='x2.txt', targets='y.txt'}"},
      {"x2.txt:1", "'a', 'same'"}));
  EXPECT_TRUE(refused({"data={file='x*.txt', targets='column1'}"}, {".txt:1", "mentions"}));
}

TEST_F(JobMatching, TablesArePairedOnlyIfTheirRowLabelsAgree) {
  scratch.write("bare.csv", "b\n1\n2\n");
  scratch.write("x.csv", ",a\n0,1\n1,2\n");
  scratch.write("y.csv", ",y\n0,10\n1,20\n");
  const std::string data = "data={inputs=['bare.csv', 'x.csv'], targets='y.csv'}";
  EXPECT_NO_THROW(run({data}));
  for (const char* shuffled : {",y\n1,cat\n0,dog\n", "Unnamed: 0,y\n1,20\n0,10\n"}) {
    scratch.write("y.csv", shuffled);
    EXPECT_TRUE(refused({data}, {"y.csv", "row label '1'", "x.csv", "sample_dims = [0]"}));
  }
  EXPECT_NO_THROW(run_job(run({data, "data.targets={file='y.csv', sample_dims=[0]}"}).job));
}

TEST_F(JobMatching, NumberedFilesPairUpByValue) {
  for (int i = 1; i <= 12; ++i) {
    write_npy(scratch.path(fmt::format("x-{}.npy", i)), full({1}, i));
    write_npy(scratch.path(fmt::format("y-{:02}.npy", i)), full({1}, i));
  }
  const Batch all = all_of(prepare({},
                                   "data = {inputs='x-*.npy', targets='y-*.npy'}\n"
                                   "model.layers = [{type='linear', out=1}]\ntrain.steps = 1")
                               .training);
  EXPECT_TRUE(near(all["inputs"], all["targets"]));
}

#ifdef GLIA_WITH_HDF5
TEST_F(JobMatching, ATransposedFieldIsRefused) {
  for (const std::string file : {"square1.nc", "square2.nc"})
    std::filesystem::copy("../io/fixtures/" + file, scratch.path());
  const std::string layers = "model.layers=[{type='conv2d', out=1, kernel_size=1}]";
  const std::string data = "data={file='square1.nc', inputs='u', targets='u'}";
  const Names order{"square2.nc", "'x', 'y'", "'y', 'x'"};
  EXPECT_TRUE(refused({layers, data, "data.targets={file='square2.nc', variable='u'}"}, order));
  EXPECT_TRUE(refused({layers, data, "validation.file=square2.nc"}, order));
  run({layers, data}, "first");
  EXPECT_TRUE(refused({"model={from='first'}", "data={file='square2.nc'}"}, order));
}
#endif

TEST_F(JobMatching, NoTargetOrRowNumberIsAnInputByDefault) {
  scratch.write("data.csv", "Unnamed: 0,a,y\n0,1,2\n1,3,4\n");
  std::filesystem::create_symlink("data.csv", scratch.path("link.csv"));
  for (const std::string data : {"{file='data.csv', targets={file='./data.csv', variable='y'}}",
                                 "{file='link.csv', targets={file='data.csv', variable='Y'}}",
                                 "{inputs='data.csv', targets={file='data.csv', variable='y'}}"}) {
    EXPECT_EQ(names_in(run({"data=" + data}).model.signature()->inputs), Names{"a"}) << data;
  }
  EXPECT_TRUE(mentions(prepare().log(), "'Unnamed: 0' is left out"));
  EXPECT_EQ(prepare({"data.inputs='Unnamed: 0'"}).signature().inputs[0].name, "Unnamed: 0");
  write_npy(scratch.path("x.npy"), t);
  EXPECT_NO_THROW(run({"data={inputs='x.npy', targets='x.npy'}"}));
}

TEST_F(JobMatching, AnIndexIsLeftOutOnlyWhereItCountsRows) {
  scratch.write("data.csv", "...1,level_0,index,a,y\n1,0,0,1,2\n2,1,3,3,4\n");
  EXPECT_EQ(names_in(prepare().signature().inputs), Names{"a"});
  scratch.write("data.csv", "level_0,index,y\n290,1.33,2\n280,1.52,4\n");
  EXPECT_EQ(names_in(prepare().signature().inputs), (Names{"level_0", "index"}));
}

TEST_F(JobMatching, ACopyOfATargetIsNoInputByDefault) {
  const std::string targets = "targets={file='pt.safetensors', variable='y'}}";
  EXPECT_TRUE(refused({"data={inputs='tp.safetensors', " + targets},
                      {"tp.safetensors: 'y' holds the same values", "'inputs'"}));
  EXPECT_NO_THROW(run({"data={file='tp.safetensors', inputs=['t', 'y'], " + targets}));
  EXPECT_NO_THROW(
      run({"data={inputs='tp.safetensors', targets='pt.safetensors'}", "model.layers.2.out=3"}));
}

TEST_F(JobMatching, ALinkIsTheFileItself) {
  scratch.write("part1.csv", "a,y\n1,1\n");
  scratch.write("part2.csv", "a,y\n2,1\n");
  std::filesystem::create_hard_link(scratch.path("part2.csv"), scratch.path("held.csv"));
  EXPECT_EQ(prepare({"data.file=" + scratch.path("part*.csv"),
                     "validation.file=" + scratch.path("held.csv")})
                .training.size(),
            1);
  std::filesystem::create_symlink("part2.csv", scratch.path("part-latest.csv"));
  EXPECT_TRUE(refused({"data.file='part*.csv'"}, {"part2.csv", "part-latest.csv", "one file"}));
}

TEST_F(JobMatching, NoFileOfAPatternIsInBothParts) {
  for (const char* name : {"part1.csv", "part2.csv", "part3.csv"})
    scratch.write(name, fmt::format("a,y\n{0},1\n{0},2\n", name[4]));
  const auto parts = [&](const std::string& training, const std::string& validation) {
    return prepare({"data.normalize=none", "data.file=" + scratch.path(training),
                    "validation.file=" + scratch.path(validation)});
  };
  const Prepared job = parts("part*.csv", "./part2.csv");
  EXPECT_TRUE(holds(all_of(job.training)["inputs"], {1, 1, 3, 3}));
  EXPECT_TRUE(mentions(job.log(), "left out, as validation data: '" + scratch.path("part2.csv")));
  const Prepared reverse = parts("part1.csv", "part*.csv");
  EXPECT_TRUE(holds(all_of(reverse.options.validation)["inputs"], {2, 2, 3, 3}));
  EXPECT_TRUE(mentions(reverse.log(), "validation: left out, as training data"));
  EXPECT_TRUE(mentions(parts("part1.csv", "part1.csv").log(), "are the training data"));
}

TEST_F(JobMatching, APartWithoutAnyTargetIsRefused) {
  const Names settings{"data.missing=mask", "validation={fraction=0.5, split='tail'}"};
  scratch.write("data.csv", "a,y\n1,1\n2,2\n3,\n4,\n");
  EXPECT_TRUE(refused(settings, {"'y' has only missing values in the validation part"}));
  scratch.write("data.csv", "a,y\n1,\n2,\n3,1\n4,2\n");
  EXPECT_TRUE(refused(settings, {"'y' has only missing values in the training part"}));
}

TEST_F(JobMatching, TheSplitCanHaveASeedOfItsOwn) {
  const auto held_out = [&](int seed, const std::string& more) {
    const Prepared job =
        prepare({"data.file=" + scratch.path("tp.safetensors"), "data.normalize=none",
                 fmt::format("train.seed={}", seed), "validation={fraction=0.25" + more + '}'});
    return all_of(job.options.validation)["targets"];
  };
  EXPECT_FALSE(near(held_out(1, ""), held_out(2, "")));
  EXPECT_TRUE(near(held_out(1, ", seed=2"), held_out(2, "")));
  EXPECT_TRUE(refused({"validation={file='data.csv', seed=1}"}, {"'seed' needs 'fraction'"}));
}

TEST_F(JobMatching, AClassThatTrainingLacksIsNamed) {
  const Names settings{"train.loss=cross_entropy", "model.layers.2.out=3",
                       "validation={fraction=0.25, split='tail'}"};
  scratch.write("data.csv", "a,y\n1,cat\n2,dog\n3,cat\n4,eel\n");
  EXPECT_TRUE(mentions(prepare(settings).log(), "only the validation part has: 'eel'"));
  scratch.write("data.csv", "a,y\n1,0\n2,2\n3,0\n4,1\n");
  EXPECT_TRUE(mentions(prepare(settings).log(), "only the validation part has: '1'"));
  scratch.write("data.csv", "a,y\n1,0\n2,2\n3,0\n4,2\n");
  EXPECT_EQ(prepare(settings).log(), "");
}

}  // namespace
}  // namespace glia::test
