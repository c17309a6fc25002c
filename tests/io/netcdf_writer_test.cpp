#include "io/netcdf_writer.hpp"

#include "io/array_file.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/ops.hpp>

#include <cmath>

namespace glia::test {
namespace {

#ifdef GLIA_WITH_HDF5
TEST(NetcdfWriter, WritesWhatTheNetcdfLibraryReads) {
  const Scratch scratch;
  const std::string path = scratch.path("t.nc");
  const Tensor t = reshape(arange(12, DType::float32), {2, 3, 2});
  const Config about{{"units", "K"}, {"count", 3}, {"pair", Config::list({0.5, 2.0})}};
  write_netcdf(path,
               {{"T", t, {"time", "species", "x"}, about},
                {"time", tensor({1.5, 2.5}), {"time"}},
                {.name = "species", .dimensions = {"species"}, .texts = {"O3", "", "Å"}},
                {"gaps", tensor({1.0, std::nan("")}), {"x"}, {{"_FillValue", -9}}},
                {"none", zeros({0, 2}), {"empty", "x"}},
                {"one", full({}, 7, DType::int64)}},
               {{"title", "test"}});
  const auto file = io::open_array_file(path);
  EXPECT_EQ(file->names(), (std::vector<std::string>{"T", "time", "gaps", "none", "one"}));
  EXPECT_TRUE(near(file->read_whole("T"), t));
  EXPECT_EQ(file->info("T").dimensions, (std::vector<std::string>{"time", "species", "x"}));
  EXPECT_EQ(file->info("T").labels[0].numbers, "time");
  EXPECT_EQ(file->annotations("T").value_or(io::Annotations()).attributes, about);
  EXPECT_EQ(file->read_texts("species", 0, 3), (std::vector<std::string>{"O3", "", "Å"}));
  EXPECT_TRUE(near(isnan(file->read_whole("gaps")), tensor({false, true})));
  EXPECT_EQ(file->info("none").shape, (Shape{0, 2}));
  EXPECT_EQ(file->read_whole("one").item<std::int64_t>(), 7);
}

TEST(NetcdfWriter, TakesBoxesInAnyOrderAndReplacesOnlyAWholeFile) {
  const Scratch scratch;
  const std::string path = scratch.write("t.nc", "old");
  const Tensor all = reshape(arange(60, DType::float64), {3, 4, 5});
  io::NetcdfWriter writer(path, {{{"v", all.type(), {"a", "b", "c"}}}});
  writer.write("v", {0, 1, 2}, slice(slice(all, 1, 1, 4), 2, 2, 5));
  writer.write("v", {0, 0, 0}, slice(all, 1, 0, 1));
  EXPECT_TRUE(fails([&] { writer.write("v", {1, 0, 0}, all); }, {"'v'", "no part"}));
  EXPECT_TRUE(fails([&] { writer.commit(); }, {"'v'", "got 42 elements"}));
  EXPECT_EQ(contents(path), "old");
  writer.write("v", {0, 1, 0}, slice(slice(all, 1, 1, 4), 2, 0, 2));
  writer.commit();
  EXPECT_TRUE(near(read_array(path), all));
}

TEST(NetcdfWriter, RefusesWhatNetcdfCannotHold) {
  const Scratch scratch;
  const auto writing = [&](const std::vector<LabelledArray>& variables) {
    return [&, variables] { write_netcdf(scratch.path("t.nc"), variables); };
  };
  const Tensor x = zeros({2});
  EXPECT_TRUE(fails(writing({{"a/b", x, {"x"}}}), {"'a/b' is no NetCDF name"}));
  EXPECT_TRUE(fails(writing({{"a", x}}), {"'a' has the shape [2]"}));
  EXPECT_TRUE(fails(writing({{"a", x, {"x"}}, {"a", x, {"x"}}}), {"several variables"}));
  EXPECT_TRUE(fails(writing({{"a", x, {"x"}}, {"b", zeros({3}), {"x"}}}), {"'x'", "3 in 'b'"}));
  EXPECT_TRUE(fails(writing({{"a", x, {"x"}}, {"x", x, {"y"}}}), {"'x' is named after"}));
  EXPECT_TRUE(fails(writing({{"a", x, {"x"}, {{"odd", Config::table()}}}}), {"'a'", "'odd'"}));
  EXPECT_TRUE(scratch.list().empty());
}
#endif

}  // namespace
}  // namespace glia::test
