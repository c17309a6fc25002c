#include "io/elements.hpp"
#include "io/open_files.hpp"
#include "support/expect.hpp"
#include "support/limits.hpp"
#include "support/scratch.hpp"

#include <glia/archive.hpp>
#include <glia/complex.hpp>
#include <glia/files.hpp>
#include <glia/ops.hpp>

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

namespace glia::test {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

/// What tools/make_file_fixtures.py calls VALUES.
Tensor values() { return reshape(arange(24, DType::float32) / 4 - 2, {2, 3, 4}); }

std::string npy(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\x01\0"s + io::little_endian(header.size(), 2) + header + data;
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return io::little_endian(header.size(), 8) + header + data;
}

class Files : public ::testing::Test {
 protected:
  std::string gzipped(const std::string& name, const std::string& bytes) const {
    gzFile file = gzopen(scratch.path(name).c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return scratch.path(name);
  }

  /// Both as it is and under gzip, where the length is not known ahead.
  ::testing::AssertionResult refused(const std::string& bytes, const std::string& part) const {
    const auto plain = fails([&] { read_arrays(scratch.write("bad", bytes)); }, {"bad: ", part});
    return plain ? fails([&] { read_arrays(gzipped("bad.gz", bytes)); }, {part}) : plain;
  }

  Scratch scratch;
};

TEST_F(Files, NpyGivesTheSameValuesInEveryLayout) {
  for (const std::string name : {"plain.npy", "fortran.npy", "big_endian.npy", "float16.npy",
                                 "version2.npy", "version3.npy", "packed.npy.gz"}) {
    EXPECT_TRUE(near(read_array("fixtures/" + name), values())) << name;
  }
  EXPECT_EQ(read_arrays("fixtures/packed.npy.gz").names(), Names{"packed"});
}

TEST_F(Files, NpyIsWrittenAsNumPyWritesIt) {
  const std::string path = scratch.path("out.npy");
  write_npy(path, values());
  EXPECT_EQ(contents(path), contents("fixtures/plain.npy"));
  for (const Tensor& array : {scalar(7, DType::int32), tensor({true, false}), zeros({0, 3}),
                              transpose(values()).to(DType::float64)}) {
    write_npy(path, array);
    EXPECT_TRUE(near(read_array(path), array));
  }
  write_npy(path, values().to(DType::bfloat16));
  EXPECT_TRUE(near(read_array(path), values()));
}

TEST_F(Files, NpyRefusesWhatIsNotNumbers) {
  const auto of_type = [](const std::string& type) {
    return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': (1,), }",
               std::string(8, -1));
  };
  EXPECT_TRUE(refused(contents("fixtures/objects.npy"), "Python objects"));
  EXPECT_TRUE(refused(of_type("'<c8'"), "complex"));
  EXPECT_TRUE(refused(of_type("[('a', '<f8')]"), "structured"));
  EXPECT_TRUE(refused(of_type("'<u8'"), "does not fit int64"));
  EXPECT_TRUE(refused(of_type("'<f4'"), "more data"));
}

TEST_F(Files, ComplexArraysHaveFunctionsOfTheirOwn) {
  const ComplexTensor z{values(), 1 - values()};
  const std::string path = scratch.path("out.npy");
  write_complex_npy(path, z);
  EXPECT_EQ(contents(path), contents("fixtures/complex.npy"));
  const Tensor pairs = to_interleaved(z);
  EXPECT_TRUE(near(to_interleaved(read_complex_array(path)), pairs));
  EXPECT_TRUE(near(to_interleaved(read_complex_array("fixtures/complex.npz", "fortran")),
                   pairs.to(DType::float64)));
  EXPECT_TRUE(fails([&] { read_array(path); }, {"out.npy", "read_complex_array"}));
  EXPECT_TRUE(fails([&] { read_complex_array(path, "z"); }, {"no array 'z'"}));
  EXPECT_TRUE(fails([] { read_complex_array("fixtures/complex.npz", "real"); }, {"'<f4'"}));
}

TEST_F(Files, NpzGivesEveryTypeOfNumber) {
  const TensorMap arrays = read_arrays("fixtures/compressed.npz");
  EXPECT_TRUE(near(arrays["values"], values()));
  EXPECT_TRUE(holds(arrays["halves"], {65504, std::ldexp(1, -24), 0, INFINITY, NAN}));
  EXPECT_TRUE(near(arrays["flags"], tensor({true, false})));
  EXPECT_TRUE(near(arrays["scalar"], scalar(0.1, DType::float64)));
  EXPECT_TRUE(holds(arrays["int8"], {-128, 127}));
  EXPECT_TRUE(holds(arrays["uint8"], {0, 255}));
  EXPECT_TRUE(holds(arrays["int16"], {-32768, 32767}));
  EXPECT_TRUE(holds(arrays["uint16"], {0, 65535}));
  EXPECT_TRUE(holds(arrays["int32"], {-2147483648.0, 2147483647}));
  EXPECT_TRUE(holds(arrays["uint32"], {0, 4294967295.0}));
}

TEST_F(Files, NpzReadsOneArrayAlone) {
  EXPECT_TRUE(near(read_array("fixtures/stored.npz", "values"), values()));
  EXPECT_TRUE(fails([] { read_arrays("fixtures/stored.npz"); }, {"array 'names'", "strings"}));
  EXPECT_TRUE(fails([] { read_array("fixtures/stored.npz", "value"); }, {"mean 'values'"}));
  EXPECT_TRUE(fails([] { read_array("fixtures/compressed.npz"); }, {"name one", "'halves'"}));
}

TEST_F(Files, NpzIsOpenedOnceAndMayBeGzipped) {
  const std::int64_t before = io::KeptHandle::opens();
  EXPECT_EQ(read_arrays("fixtures/compressed.npz").size(), 10);
  EXPECT_EQ(io::KeptHandle::opens() - before, 1);
  EXPECT_TRUE(
      near(read_array(gzipped("a.npz.gz", contents("fixtures/stored.npz")), "values"), values()));
}

TEST_F(Files, GzipMayHaveSeveralStreams) {
  const std::string both = contents(gzipped("a", "x\n1\n")) + contents(gzipped("b", "2\n"));
  EXPECT_TRUE(holds(read_array(scratch.write("c", both + "\0\0"s)), {1, 2}));
}

TEST_F(Files, ASignalDoesNotEndTheReadingOfAPipe) {
  struct sigaction handler {
  }, before{};
  handler.sa_handler = [](int) {};
  sigaction(SIGUSR2, &handler, &before);
  const std::string pipe = scratch.path("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const char* name : {"fixtures/plain.npy", "fixtures/packed.npy.gz"}) {
    const std::jthread writer([&, reader = pthread_self()] {
      const auto interrupt = [&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        pthread_kill(reader, SIGUSR2);
      };
      for (int i = 0; i < 5; ++i) interrupt();
      std::ofstream out(pipe);
      for (const char byte : contents(name)) {
        out << byte << std::flush;
        interrupt();
      }
    });
    EXPECT_TRUE(near(read_array(pipe), values()));
  }
  sigaction(SIGUSR2, &before, nullptr);
}

TEST_F(Files, CompressedDataMustMatchTheirChecksum) {
  std::string zip = contents("fixtures/stored.npz");
  zip[zip.find("NUMPY") + 140] ^= 1;
  EXPECT_TRUE(fails([&] { read_array(scratch.write("a.npz", zip), "values"); }, {"CRC"}));
  std::string gzip = contents("fixtures/packed.npy.gz");
  gzip[gzip.size() - 6] ^= 1;
  EXPECT_TRUE(fails([&] { read_array(scratch.write("a.gz", gzip)); }, {"a.gz", "data check"}));
}

TEST_F(Files, IdxIsBigEndian) {
  const std::string bytes = "\0\0\x08\x02\0\0\0\x01\0\0\0\x03\x01\x02\xff"s;
  const Tensor expected = tensor<std::uint8_t>({1, 2, 255}, {1, 3});
  EXPECT_TRUE(near(read_array(scratch.write("images", bytes)), expected));
  EXPECT_TRUE(near(read_array(gzipped("images.gz", bytes)), expected));
  EXPECT_TRUE(holds(read_array(scratch.write("shorts", "\0\0\x0b\x01\0\0\0\x01\xff\xfe"s)), {-2}));
}

TEST_F(Files, TablesMayBeGzipped) {
  EXPECT_TRUE(holds(read_table(gzipped("t.csv.gz", "a,b\n1,2\n")).numbers("b"), {2}));
}

TEST_F(Files, SafetensorsFromTheReferenceWriter) {
  const Archive archive = load_archive("fixtures/mixed.safetensors");
  EXPECT_TRUE(near(archive.tensors["values"], values()));
  EXPECT_TRUE(near(archive.tensors["halves"], values()));
  EXPECT_TRUE(near(archive.tensors["counts"], reshape(arange(24), {2, 3, 4})));
  EXPECT_EQ(archive.get<double>("scalar"), 0.1);
  EXPECT_EQ(archive.tensors["empty"].shape(), (Shape{0, 3}));
  EXPECT_EQ(*archive.find_text("origin"), "numpy");
}

TEST_F(Files, SafetensorsMayBeUnaligned) {
  const std::string bytes = safetensors(R"({"f":{"dtype":"F32","shape":[],"data_offsets":[3,7]},
      "b":{"dtype":"BF16","shape":[1],"data_offsets":[1,3]},
      "u":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})",
                                        "\x07\xc0\x3f\0\0\x20\xc0"s);
  const TensorMap arrays = read_arrays(scratch.write("a", bytes));
  EXPECT_TRUE(near(arrays["f"], scalar(-2.5)));
  EXPECT_TRUE(near(arrays["b"], full({1}, 1.5, DType::bfloat16)));
}

TEST_F(Files, SafetensorsHeaderMustDescribeTheData) {
  const auto with = [](const std::string& entry) {
    return safetensors(R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"b":)" + entry + "}",
                       "1234");
  };
  EXPECT_TRUE(refused(with(R"({"dtype":"U8","shape":[2],"data_offsets":[1,3]})"), "'b' starts"));
  EXPECT_TRUE(refused(with(R"({"dtype":"U8","shape":[3],"data_offsets":[2,4]})"), "'b' takes"));
  EXPECT_TRUE(refused(with(R"({"dtype":"F8_E4M3","shape":[2],"data_offsets":[2,4]})"), "F8_E4M3"));
  EXPECT_TRUE(refused(with(R"({"dtype":"U8","shape":[-2],"data_offsets":[2,4]})"), "[-2]"));
  EXPECT_TRUE(refused(with(R"({"dtype":"U8","shape":[2.5],"data_offsets":[2,4]})"), "shape"));
  EXPECT_TRUE(refused(with("7"), "'b'"));
  EXPECT_TRUE(refused(with("{"), "JSON"));
  EXPECT_TRUE(refused(with(std::string(100000, '[') + std::string(100000, ']')), "nested"));
}

TEST_F(Files, AHeaderThatPromisesTooMuchAllocatesNothingLarge) {
  const auto of_shape = [](const std::string& shape) {
    return npy("{'descr': '<f4', 'fortran_order': False, 'shape': (" + shape + "), }", "1234");
  };
  EXPECT_TRUE(refused(of_shape("1000000, 1000000"), "4000000000000 bytes, but only 4"));
  EXPECT_TRUE(refused(of_shape("4294967296, 4294967296"), "no array can have"));
  EXPECT_TRUE(refused("\0\0\x08\x02\x0f\xff\xff\xff\x0f\xff\xff\xff"s, "cut short"));
  EXPECT_TRUE(refused(io::little_endian(1ULL << 32, 8) + "{}", "the limit"));
  EXPECT_TRUE(refused(safetensors(R"({"a":{"dtype":"U8","shape":[1000000000000],
                                      "data_offsets":[0,1000000000000]}})"),
                      "cut short"));
}

TEST_F(Files, AFileCutAnywhereIsAnError) {
  for (const std::string name : {"plain.npy", "packed.npy.gz", "stored.npz", "mixed.safetensors"}) {
    const std::string whole = contents("fixtures/" + name);
    for (std::size_t size = 0; size < whole.size(); size += 3) {
      const std::string path = scratch.write(name, whole.substr(0, size));
      const std::string array = name.find(".npy") == std::string::npos ? "values" : "";
      EXPECT_THROW(read_array(path, array), InputError) << name << " at " << size;
    }
  }
}

TEST_F(Files, OtherFormatsAreRefusedByName) {
  EXPECT_TRUE(refused("PAR1\x15", "Parquet"));
  EXPECT_TRUE(refused("\x80\x02}q", "pickle"));
  EXPECT_TRUE(refused("MATLAB 5.0 MAT-file, Platform: GLNXA64", "'-v7.3'"));
  EXPECT_TRUE(refused("GRIB\0\0\0\x02"s, "grib_to_netcdf"));
  EXPECT_TRUE(refused("[{\"x\": 1, \"y\": 2}]", "JSON"));
  std::string zip = contents("fixtures/stored.npz");
  for (std::size_t at = 0; (at = zip.find("names.npy")) != std::string::npos;)
    zip.replace(at, 9, "zarr.json");
  EXPECT_TRUE(refused(zip, "a Zarr store"));
  EXPECT_TRUE(fails([&] { load_archive(scratch.write("m.keras", zip)); }, {"a Keras model"}));
  for (const auto& [file, format] :
       {std::pair(".zgroup", "Zarr"), {"model.safetensors.index.json", "max_shard_size"}}) {
    const Scratch folder;
    folder.write(file, "{}");
    EXPECT_TRUE(fails([&] { read_arrays(folder.path()); }, {format}));
  }
  EXPECT_TRUE(fails([&] { read_arrays(scratch.path("absent")); }, {"absent", "No such file"}));
  EXPECT_TRUE(fails([&] { read_arrays(scratch.path()); }, {"Is a directory"}));
}

TEST_F(Files, AnArchiveKeepsTensorsNumbersVectorsAndText) {
  Archive archive;
  archive.put("flags", tensor({true, false, true}));
  archive.put("field", transpose(values()));
  archive.put("half", values().to(DType::bfloat16));
  archive.put("steps", 9007199254740993);
  archive.put("count", std::size_t{3});
  archive.put("rates", std::vector{0.1, 0.2});
  archive.set_text("note", "a \"quoted\"\nlíne");
  save(archive, scratch.path("a"));

  const Archive loaded = load_archive(scratch.path("a"));
  for (const auto& [name, tensor] : archive.tensors)
    EXPECT_TRUE(near(loaded.tensors[name], tensor));
  EXPECT_EQ(loaded.get<std::int64_t>("steps"), 9007199254740993);
  EXPECT_EQ(loaded.get<std::size_t>("count"), 3);
  EXPECT_TRUE(fails([&] { loaded.get<unsigned>("steps"); }, {"'steps' does not fit"}));
  EXPECT_EQ(loaded.get<std::vector<double>>("rates"), (std::vector{0.1, 0.2}));
  EXPECT_EQ(*loaded.find_text("note"), "a \"quoted\"\nlíne");
  EXPECT_EQ(loaded.find_text("other"), nullptr);
}

TEST_F(Files, AFlippedBitInAnArchiveIsNoticed) {
  save(TensorMap{{"x", values()}}, scratch.path("a"));
  std::string bytes = contents(scratch.path("a"));
  bytes.back() ^= 1;
  EXPECT_TRUE(refused(bytes, "checksum"));
}

TEST_F(Files, AnArchiveMayHaveMegabytesOfNames) {
  TensorMap tensors;
  const Tensor none = zeros({0});
  for (int i = 0; i < 30'000; ++i) tensors.set("tensor" + std::to_string(i), none);
  tensors.set("tensor29000", values());
  save(tensors, scratch.path("a"));
  const Archive loaded = load_archive(scratch.path("a"));
  EXPECT_EQ(loaded.tensors.size(), 30'000);
  EXPECT_TRUE(near(loaded.tensors["tensor29000"], values()));
}

TEST_F(Files, AnArchiveHasFixedBytes) {
  save(TensorMap{{"u", tensor<std::uint8_t>({7})}, {"x", scalar(-2.5)}}, scratch.path("a"));
  EXPECT_EQ(
      contents(scratch.path("a")),
      safetensors(R"({"__metadata__":{"glia.version":"2","glia.checksum":"21c4338ea99e33d9"},)"
                  R"("x":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)"
                  R"("u":{"dtype":"U8","shape":[1],"data_offsets":[4,5]}})",
                  "\0\0\x20\xc0\x07"s));
}

TEST_F(Files, ANewerFormatIsRefusedByName) {
  const std::string bytes = safetensors(R"({"__metadata__":{"glia.version":"3"}})");
  EXPECT_TRUE(fails([&] { load_archive(scratch.write("a", bytes)); }, {"version 3", "2"}));
}

TEST_F(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const std::string path = scratch.write("out.npy", "old");
  EXPECT_TRUE(fails(
      [&] {
        const FileSizeLimit limit(100);
        write_npy(path, values());
      },
      {"out.npy", "File too large"}));
  EXPECT_EQ(contents(path), "old");
  EXPECT_EQ(scratch.list(), Names{"out.npy"});
  EXPECT_TRUE(fails([&] { write_npy(scratch.path("no/x"), values()); }, {"no/x", "No such file"}));
}

TEST_F(Files, WritingFollowsALink) {
  const std::string target = scratch.write("target", "old");
  ASSERT_EQ(symlink(target.c_str(), scratch.path("link").c_str()), 0);
  write_npy(scratch.path("link"), values());
  EXPECT_TRUE(near(read_array(target), values()));
}

}  // namespace
}  // namespace glia::test
