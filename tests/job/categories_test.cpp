// Jobs on tables: text inputs, codes, selections, groups and weights.
#include "job/jobs.hpp"

namespace glia::test {
namespace {

class TableParts : public JobTest {
 protected:
  TableParts() {
    scratch.write("data.csv",
                  "a,soil,code,day,w,y\n"
                  "1,sand,30,2009-01-31,1,1\n2,clay,10,2009-02-01,2,2\n# A comment.\n"
                  "3,7,30,2009-02-28,0,3\n4,clay,10,2009-03-01,4,4\n5,peat,20,2010-01-01,5,5\n");
  }
  std::vector<double> targets_in(const Dataset& part) const {
    return all_of(part)["targets"].to_vector<double>();
  }
};

TEST_F(TableParts, TextIsACategoryOnlyIfListed) {
  EXPECT_TRUE(refused({}, {"data.csv:2", "list 'soil'"}));
  const JobResult result = run({"data.inputs=['a', 'soil']"});
  EXPECT_EQ(result.model.signature()->inputs[1].classes, (Names{"7", "clay", "peat", "sand"}));
  const Predictor predictor(result.model);
  const auto predict = [&](const std::string& table) {
    predict_files(predictor, {scratch.write("new.csv", table)}, {.out = scratch.path("y.npy")});
    return read_array(scratch.path("y.npy"));
  };
  const auto expected = [&](double position) {
    return predictor({{"a", tensor({2.0})}, {"soil", tensor({position})}})["y"].item<double>();
  };
  EXPECT_NEAR(predict("soil,a\nsand,2\n").item<double>(), expected(3), 1e-6);
  EXPECT_NEAR(predict("soil,a\n7,2\n").item<double>(), expected(0), 1e-6);
  EXPECT_TRUE(fails([&] { predict("soil,a\nsand,2\nsnad,2\n"); },
                    {"new.csv", "'soil'", "line 3", "'snad'"}));
}

TEST_F(TableParts, IdsWithADashAreNoDates) {
  scratch.write("data.csv", "a,plot,y\n1,10-1,1\n2,10-2,2\n3,10-3,3\n");
  EXPECT_EQ(prepare({"data.inputs=['a']", "data.where.plot=['10-1', '10-3']"}).training.size(), 2);
}

TEST_F(TableParts, CategoriesAreThoseOfTheTrainingPart) {
  const std::string tail = "validation={fraction=0.2, split='tail'}",
                    codes = "data.transform.code=categories";
  EXPECT_TRUE(refused({"data.inputs=['soil']", tail}, {"data.csv", "'soil'", "line 7", "'peat'"}));
  EXPECT_TRUE(refused({"data.inputs=['code']", codes, tail}, {"'code'", "line 7", "holds 20"}));
  const Signature signature =
      prepare({"data.inputs=['code']", codes, "data.where.a=[1, 4]"}).signature();
  EXPECT_EQ(signature.inputs[0].transform.get<Axes>("codes"), (Axes{10, 30}));
}

TEST_F(TableParts, RowsAreSelectedByNumbersTextsAndDates) {
  const auto held = [&](const std::string& where) {
    return targets_in(
        prepare({"data.inputs=['a']", "data.normalize=none", "validation.where=" + where})
            .options.validation);
  };
  EXPECT_EQ(held("{code=[15, inf], a=[2, 9]}"), (std::vector{3.0, 5.0}));
  EXPECT_EQ(held("{soil=['clay', 'sand']}"), (std::vector{1.0, 2.0, 4.0}));
  EXPECT_EQ(held("{day='2009-02'}"), (std::vector{2.0, 3.0}));
  EXPECT_EQ(held("{day=[2009-02-28, '']}"), (std::vector{3.0, 4.0, 5.0}));
  EXPECT_TRUE(fails([&] { held("{a=[6, 9]}"); }, {"no sample", "'a' from 1 to 5"}));
  EXPECT_TRUE(fails([&] { held("{a=[0, 9]}"); }, {"no sample to train on", "from 1 to 5"}));
  EXPECT_TRUE(fails([&] { held("{soil='caly'}"); }, {"'caly'", "'clay'"}));
}

TEST_F(TableParts, WhatIsNotSelectedMayBeMissing) {
  scratch.write("data.csv", "a,y\n1,1\n2,2\n3,\n");
  EXPECT_EQ(prepare({"data.where.a=[1, 2]"}).training.size(), 2);
  EXPECT_TRUE(refused({"data.where.a=[2, 3]"}, {"'y'", "line 4", "\"drop\""}));
}

TEST_F(TableParts, WeightsGoIntoTheBatchAndTheModel) {
  const Prepared job = prepare({"data.inputs=['a']", "data.weight=w"});
  EXPECT_TRUE(holds(all_of(job.training)["sample_weight"], {1, 2, 0, 4, 5}));
  EXPECT_EQ(run_job(job.job).model.signature()->training.get<std::string>("weight"), "w");
  EXPECT_TRUE(refused({"data.inputs=['a']", "data.weight=w", "validation.where.a=3"},
                      {"all validation samples the weight 0"}));
  scratch.write("data.csv", "a,w,y\n1,1,1\n2,-1,2\n");
  EXPECT_TRUE(refused({"data.weight=w"}, {"'w'", "line 3", "weight -1"}));
}

TEST_F(TableParts, TheTestMustNotBeInAnotherPart) {
  EXPECT_TRUE(refused({"data.inputs=['a']", "test.file=data.csv"},
                      {"5 samples of [test] are also in [data]"}));
  EXPECT_TRUE(refused({"data.inputs=['a']", "test.where.a=[4, 5]", "validation.where.a=[3, 4]"},
                      {"share 1 samples", "from 4 to 4"}));
}

}  // namespace
}  // namespace glia::test
