// What comes from PyTorch besides safetensors.
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/dlpack.hpp>
#include <glia/files.hpp>
#include <glia/model_file.hpp>
#include <glia/ops.hpp>

#include <dlpack/dlpack.h>

namespace glia::test {
namespace {

TEST(Pickles, AreRefusedWithTheLinesThatConvertThem) {
  const Scratch scratch;
  const std::string zip = std::string("PK\x03\x04") + std::string(22, '\0') +
                          std::string("\x0a\0\0\0", 4) + "a/data.pkl";
  for (const std::string& start : {zip, std::string("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20")}) {
    const std::string path = scratch.write("a.pt", start + "more");
    const std::vector<std::string> lines{"\n  import torch, safetensors.torch\n",
                                         "torch.load(\"" + path + '"'};
    EXPECT_TRUE(fails([&] { load_model(path); }, lines));
    EXPECT_TRUE(fails([&] { read_arrays(path); }, lines));
  }
}

TEST(Dlpack, ComesInWithoutACopyAndIsDeletedOnce) {
  float values[] = {9, 1, 2, 3, 4, 5, 6};
  std::int64_t shape[] = {2, 3}, strides[] = {1, 2};
  int deletions = 0;
  DLManagedTensor given{{values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, sizeof(float)},
                        &deletions,
                        [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor row = from_dlpack(&given)[1];
  values[6] = 60;
  EXPECT_TRUE(holds(row, {2, 4, 60}));
  EXPECT_EQ(deletions, 0);
  row = {};
  EXPECT_EQ(deletions, 1);

  given.dl_tensor.strides = nullptr;
  EXPECT_TRUE(holds(from_dlpack(&given)[0], {1, 2, 3}));
  given.dl_tensor.dtype.bits = 16;
  EXPECT_TRUE(fails([&] { from_dlpack(&given); }, {"16 bits"}));
  EXPECT_EQ(deletions, 2);
}

TEST(Dlpack, GoesOutWithACopyOnlyIfItIsShared) {
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int64,
                            DType::int32, DType::uint8, DType::boolean}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{2, 3}}) {
      Tensor x = ones(shape, dtype);
      const void* const elements = x.read<std::byte>().data();
      DLManagedTensor* const copy = to_dlpack(x);
      EXPECT_NE(copy->dl_tensor.data, elements);
      EXPECT_TRUE(near(from_dlpack(copy), x));
      DLManagedTensor* const same = to_dlpack(std::move(x));
      EXPECT_EQ(same->dl_tensor.data, elements);
      same->deleter(same);
    }
  }
}

}  // namespace
}  // namespace glia::test
