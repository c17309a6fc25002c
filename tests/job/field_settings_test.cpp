#include "jobs.hpp"

namespace glia::test {
namespace {

class FieldSettings : public JobTest {
 protected:
  FieldSettings() {
    scratch.write("data.csv", "a,same,y,z\n1,7,10,-3\n2,7,30,-23\n3,7,20,-13\n100,7,40,-33\n");
  }

  static Names with(Names settings) {
    settings.insert(settings.begin(), {"data.targets=['y', 'z']", "model.layers.2=linear"});
    return settings;
  }
};

TEST_F(FieldSettings, ShapeTheModelAndItsScores) {
  const Names settings =
      with({"data.transform.a=log", "data.bounds.y.lower=10", "laws.sum='y + z = same'",
            "train.weights.y=3", "train.loss.z=crps", "validation.file=data.csv"});
  const JobResult result = run(settings, "run");
  const TensorMap all = Predictor(scratch.path("run"))(read_arrays(scratch.path("data.csv")));
  EXPECT_EQ(all.names(), (Names{"y", "z", "z_spread"}));
  EXPECT_TRUE(holds(all["y"] + all["z"], {7, 7, 7, 7}, 1e-12));
  const Tensor errors = all["z"] - read_array(scratch.path("data.csv"), "z");
  EXPECT_NEAR(score(result, "val_rmse.z"), sqrt(mean(square(errors))).item<double>(), 1e-4);
  EXPECT_EQ(run_job(read_job(scratch.path("run/job.toml"))).scores, result.scores);

  for (const char* change :
       {"train.weights.y=4", "data.bounds.y.lower=9", "data.transform.a=none"}) {
    Names changed = settings;
    changed.emplace_back(change);
    EXPECT_THROW(run_job(describe(changed),
                         {.out = scratch.path("run"), .base = scratch.path(), .resume = true}),
                 Error)
        << change;
  }

  const std::string tuning =
      "[data]\nfile = 'data.csv'\n[model]\nfrom = 'run'\n[train]\nepochs = 1\n";
  EXPECT_EQ(prepare({}, tuning).signature().laws.size(), 1);
  EXPECT_TRUE(
      fails([&] { prepare({"data.transform.same=log"}, tuning); }, {"learnt 'same' without"}));
  EXPECT_TRUE(fails([&] { prepare({"train.loss=mse"}, tuning); }, {"spread", "'z'"}));
}

TEST_F(FieldSettings, AreRefusedWithTheirPlace) {
  EXPECT_TRUE(refused(with({"data.transform.z=log"}), {"data.csv", "'z'", "-3", "logarithm"}));
  EXPECT_TRUE(refused(with({"data.transform.y=angle"}), {"'y'"}));
  EXPECT_TRUE(refused(with({"data.bounds.y={lower=2, upper=1}"}),
                      {"--set data.bounds.y", "no value of 'y'"}));
  EXPECT_TRUE(refused(with({"data.bounds.z.lower=0"}), {"'z'", "bound"}));
  EXPECT_TRUE(refused(with({"data.increments.y=b"}), {"--set data.increments.y", "'b'"}));
  EXPECT_TRUE(refused(with({"laws.sum='y + zz = same'"}), {"--set laws.sum", "'zz'"}));
  EXPECT_TRUE(refused(with({"laws.sum='y - z = same'"}), {"contradict", "'sum'"}));
  EXPECT_TRUE(refused(with({"data.increments.y=a", "data.transform.y=log"}), {"'a'", "needs one"}));
  EXPECT_TRUE(refused(with({"train.weights.y=0"}), {"--set train.weights.y", "above 0"}));
}

TEST_F(FieldSettings, APenaltyIsATermOfTheLoss) {
  const JobResult result = run(with({"laws.sum={equation='y + z = same', penalty=2}"}));
  EXPECT_GT(score(result, "train_loss.sum"), 0);
}

TEST_F(JobTest, TheLastLayerGetsItsWidthFromTheTargets) {
  const auto width = [&](const Tensor& x, const Tensor& y, const std::string& layers,
                         const Names& settings = {}) {
    return prepare(x, y, layers, settings).model.parameters().back().shape()[0];
  };
  const Tensor rows = randn({4, 3}), images = randn({4, 2, 6, 6});
  EXPECT_EQ(width(rows, rand({4, 5}), "'linear', 'softplus'"), 5);
  EXPECT_EQ(width(rows, randn({4, 5}), "'linear'", {"train.loss=quantiles"}), 15);
  EXPECT_EQ(width(rows, tensor({0, 6, 2, 1}), "'linear'", {"train.loss=cross_entropy"}), 7);
  EXPECT_EQ(width(images, randn({4, 3, 6, 6}), "{type='conv2d', kernel_size=1}",
                  {"data.dynamic=[2, 3]", "train.loss=crps"}),
            6);
}

}  // namespace
}  // namespace glia::test
