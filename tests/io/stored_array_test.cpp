#include "io/stored_array.hpp"

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <filesystem>

namespace glia::test {
namespace {

TEST(StoredArray, GivesTheRowsOfAWholeRead) {
  const Scratch scratch;
  save({{"a", randn({300, 70})}, {"b", arange(3)}}, scratch.path("two.safetensors"));
  scratch.write("shorts.idx", std::string("\0\0\x0b\1\0\0\0\3\1\2\xff\xfe\0\7", 14));
  for (const std::string& path :
       {scratch.path("two.safetensors"), scratch.path("shorts.idx"),
        std::string("fixtures/plain.npy"), std::string("fixtures/big_endian.npy"),
        std::string("fixtures/float16.npy")}) {
    const TensorMap whole = read_arrays(path);
    const auto stored = io::StoredArray::find_in(path);
    EXPECT_EQ(stored.size(), whole.size()) << path;
    for (const auto& [name, array] : stored) {
      const std::int64_t last = array.shape()[0] - 1;
      for (const std::vector<std::int64_t>& rows : {std::vector<std::int64_t>{last, 0, 1, 0}, {}}) {
        EXPECT_TRUE(near(array.rows(rows), index_select(whole[name], 0, tensor(rows)))) << path;
      }
    }
  }
}

TEST(StoredArray, LeavesOtherFormsToAWholeRead) {
  for (const char* file : {"fortran.npy", "packed.npy.gz", "stored.npz"}) {
    EXPECT_TRUE(io::StoredArray::find_in(std::string("fixtures/") + file).empty()) << file;
  }
}

TEST(StoredArray, NoticesAFileThatIsCutShort) {
  const Scratch scratch;
  const std::string path = scratch.path("x.npy");
  write_npy(path, ones({100, 4}));
  const io::StoredArray array = io::StoredArray::find_in(path).at(0).second;
  std::filesystem::resize_file(path, 1000);
  EXPECT_TRUE(fails([&] { array.rows(std::vector<std::int64_t>{99}); }, {"x.npy", "shorter"}));
  EXPECT_TRUE(fails([&] { io::StoredArray::find_in(path); }, {"x.npy", "cut short"}));
}

}  // namespace
}  // namespace glia::test
