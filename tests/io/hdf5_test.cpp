// The fixtures were written by h5py and netCDF4, in tools/make_file_fixtures.py.
#include "support/expect.hpp"
#include "support/sanitizer.hpp"
#include "support/scratch.hpp"

#include <glia/files.hpp>
#include <glia/ops.hpp>
#include <glia/stored_data.hpp>

#include <cmath>

namespace glia::test {
namespace {

#ifdef GLIA_WITH_HDF5
Tensor ramp() { return reshape(arange(24, DType::float32) / 4 - 2, {2, 3, 4}); }

constexpr const char* netcdf_files[] = {"fixtures/classic.nc", "fixtures/offset64.nc",
                                        "fixtures/data64.nc", "fixtures/netcdf4.nc"};

TEST(Hdf5, GivesWhatH5pyWrote) {
  const TensorMap all = read_arrays("fixtures/fields.h5");
  for (const char* name : {"values", "halves", "link", "fields/u"})
    EXPECT_TRUE(near(all[name], ramp()));
  EXPECT_TRUE(near(all["big_endian"], ramp().to(DType::float64)));
  EXPECT_TRUE(near(all["shorts"], (4 * ramp() + 8).to(DType::int32)));
  EXPECT_TRUE(near(all["flags"], tensor({true, false})));
  EXPECT_TRUE(near(all["scalar"], scalar(0.1, DType::float64)));
  EXPECT_EQ(all["empty"].shape(), (Shape{0, 3}));
  EXPECT_TRUE(near(read_array("fixtures/fields.h5", "/fields/u"), ramp()));
  EXPECT_TRUE(fails([] { read_array("fixtures/fields.h5", "names"); }, {"'names' holds strings"}));
  EXPECT_TRUE(fails([] { read_array("fixtures/fields.h5", "/field/u"); }, {"mean 'fields/u'"}));
}

TEST(Hdf5, AMissingFilterIsNamed) {
  EXPECT_TRUE(near(read_array("fixtures/lzf.h5", "plain"), ramp()));
  EXPECT_TRUE(
      fails([] { read_array("fixtures/lzf.h5", "packed"); }, {"lzf.h5: 'packed'", "32000 (lzf)"}));
  EXPECT_TRUE(fails([] { read_array("fixtures/unknown_filter.nc"); }, {"'packed'", "32000 (lzf)"}));
}

TEST(Netcdf, GivesPhysicalValuesAndNanForFills) {
  for (const char* file : netcdf_files) {
    SCOPED_TRACE(file);
    EXPECT_TRUE(near(read_array(file, "values"), ramp()));
    EXPECT_TRUE(near(read_array(file, "packed"),
                     where(ramp() == -0.75, NAN, ramp() + 100).to(DType::float64)));
    EXPECT_TRUE(near(read_array(file, "unwritten"), tensor({1.0F, 2.0F, NAN})));
    EXPECT_TRUE(near(read_array(file, "ranged"), tensor({NAN, 0.1F, NAN, 5.0F})));
    EXPECT_TRUE(holds(read_array(file, "unsigned"), {0, 127, 200}));
    EXPECT_TRUE(fails([&] { read_array(file, "station"); }, {"'station' holds text"}));
  }
  EXPECT_TRUE(near(read_array("fixtures/netcdf4.nc", "/ocean/salt"), ramp()));
}

TEST(Netcdf, TakesAttributesAsRealFilesHaveThem) {
  EXPECT_TRUE(near(read_array("fixtures/quirks.nc", "air"), tensor({100.0F, 300.0F, NAN}), 1e-7));
  const Tensor expected = tensor({1.0F, NAN, 3.0F});
  EXPECT_TRUE(near(read_array("fixtures/quirks.nc", "text"), expected));
  EXPECT_TRUE(near(read_array("fixtures/quirks.h5", "text"), expected));
  EXPECT_TRUE(near(read_array("fixtures/quirks.h5", "bytes"), expected));
}

TEST(Netcdf, AVariableMayHaveTheNameOfADimension) {
  for (const char* file : {"fixtures/gaps4.nc", "fixtures/gaps5.nc"}) {
    EXPECT_TRUE(holds(read_array(file, "depth"), {5, 6, 7}));
    EXPECT_TRUE(near(read_array(file, "level"), tensor<std::int32_t>({0, 1, 4, 5, 8, 9}, {3, 2})));
  }
}

TEST(Netcdf, WhatIsUnwrittenOrMarkedIsMissing) {
  for (const char* file : {"fixtures/gaps4.nc", "fixtures/gaps5.nc"}) {
    for (const char* name :
         {"counts", "huge", "unsigned", "suffix", "wide", "shifted", "negative"}) {
      EXPECT_TRUE(holds(read_array(file, name), {1, 2, NAN})) << file << ' ' << name;
    }
    EXPECT_TRUE(holds(read_array(file, "short"), {1, 2, NAN, NAN, NAN, NAN}));
    EXPECT_TRUE(holds(StoredVariable(file, "short").read(2, 1), {NAN, NAN}));
  }
}

TEST(Hdf5, UnwrittenChunksAreMissingUnlessTheWriterChoseAFill) {
  const TensorMap all = read_arrays("fixtures/gaps.h5");
  for (const char* name : {"reals", "whole"}) {
    EXPECT_TRUE(holds(all[name], {1, 1, 1, NAN, 1, 1, 1, NAN, NAN, NAN, NAN, 0}));
    EXPECT_TRUE(holds(StoredVariable("fixtures/gaps.h5", name, {{"1"}}).read(2, 2),
                      {1, 1, NAN, NAN, NAN, 0}));
  }
  EXPECT_TRUE(near(all["own"], tensor<std::int32_t>({1, 1, 1, 7, 1, 1, 1, 7, 7, 7, 7, 0}, {3, 4})));
  EXPECT_TRUE(holds(all["never"], {NAN, NAN}));
  EXPECT_TRUE(holds(all["unsigned"], {100}));
  EXPECT_TRUE(holds(all["huge"], {1, NAN}));
}

TEST(Hdf5, WhatNoSourceFillsInAVirtualDataSetIsMissing) {
  const char* file = "fixtures/virtual.h5";
  EXPECT_TRUE(
      holds(read_array(file, "partial"), {1, NAN, 2, NAN, NAN, NAN, NAN, NAN, 1, 2, NAN, NAN}));
  EXPECT_TRUE(holds(StoredVariable(file, "partial").read(2, 1), {1, 2, NAN, NAN}));
  EXPECT_TRUE(holds(read_array(file, "own"), {1, 2, 7}));
  EXPECT_TRUE(holds(read_array(file, "growing"), {1, NAN, 2, NAN}));
  EXPECT_TRUE(holds(read_array(file, "written"), {1, 1, 1}));
  EXPECT_TRUE(fails([&] { read_array(file, "unwritten"); }, {"'reals'", "not written in full"}));
  EXPECT_TRUE(fails([&] { read_array(file, "lost"); }, {"'absent'", "cannot be opened"}));
}

TEST(Hdf5, WhatCannotBeOpenedIsNeverLeftOut) {
  const char* file = "fixtures/elsewhere.h5";
  EXPECT_TRUE(near(read_array(file, "found"), ramp()));
  EXPECT_TRUE(fails([&] { read_arrays(file); }, {"'linked' cannot be opened"}));
  EXPECT_TRUE(fails([&] { read_array(file, "lost"); }, {"'lost'", "absent.h5"}));
  // Only HDF5 2.0 and later can open it. Earlier ones leak a message inside the call that fails.
  const LeaksAllowed leak_in_hdf5;
  try {
    EXPECT_TRUE(near(read_arrays("fixtures/latest.h5")["packed"], ramp()));
  } catch (const InputError&) {
    EXPECT_TRUE(fails([] { read_arrays("fixtures/latest.h5"); }, {"'packed'", "newer HDF5"}));
  }
}

TEST(Netcdf, AFileThatIsCutShortIsRefused) {
  const Scratch scratch;
  for (const char* file :
       {netcdf_files[0], netcdf_files[1], netcdf_files[2], netcdf_files[3], "fixtures/fields.h5"}) {
    const std::string whole = contents(file);
    for (const std::size_t size : {whole.size() - 4, whole.size() / 2, std::size_t{12}}) {
      const std::string path = scratch.write("cut", whole.substr(0, size));
      EXPECT_TRUE(fails([&] { read_array(path, "values"); }, {path})) << file << " at " << size;
    }
  }
}

TEST(Hdf5, WhatIsWrittenReadsBack) {
  const Scratch scratch;
  const std::string path = scratch.write("out.h5", "old");
  const TensorMap arrays{{"a/b/é", transpose(ramp())},
                         {"count", scalar(7, DType::int64)},
                         {"flags", ramp() > 0},
                         {"none", zeros({0, 2})}};
  EXPECT_TRUE(fails(
      [&] {
        write_hdf5(path, {{"a", ramp()}, {"a/b", ramp()}});
      },
      {"out.h5", "'a/b'"}));
  EXPECT_EQ(contents(path), "old");
  write_hdf5(path, arrays);
  const TensorMap read = read_arrays(path);
  EXPECT_EQ(read.names(), arrays.names());
  for (const auto& [name, values] : arrays) EXPECT_TRUE(near(read[name], values));
}

TEST(Hdf5, ManyArraysInManyGroupsReadBack) {
  const Scratch scratch;
  TensorMap arrays;
  for (int i = 0; i < 600; ++i) {
    const std::string name = std::to_string(i) + std::string(i % 200, 'x');
    arrays.set(i % 3 == 0 ? name + "/inner/values" : name, full({i % 5}, i));
  }
  write_hdf5(scratch.path("out.h5"), arrays);
  const TensorMap read = read_arrays(scratch.path("out.h5"));
  for (const auto& [name, values] : arrays) EXPECT_TRUE(near(read[name], values));
}
#else
TEST(Hdf5, ABuildWithoutItNamesTheOption) {
  EXPECT_TRUE(fails([] { read_arrays("fixtures/fields.h5"); }, {"fields.h5", "GLIA_WITH_HDF5"}));
}
#endif

}  // namespace
}  // namespace glia::test
