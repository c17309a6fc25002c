#include <glia/config.hpp>
#include <glia/context.hpp>

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "support/expect.hpp"
#include "support/modes.hpp"

#include <algorithm>
#include <bit>
#include <random>
#include <sstream>
#include <thread>

namespace glia::test {
namespace {

TEST(Shapes, BehaveAsListsAtAnyLength) {
  Shape shape;
  std::vector<std::int64_t> expected;
  EXPECT_EQ(shape.numel(), 1);
  for (std::int64_t i = 0; i < 12; ++i) {
    shape.insert(i / 2, i);
    expected.insert(expected.begin() + i / 2, i);
    EXPECT_EQ(std::vector(shape.begin(), shape.end()), expected);
  }
  while (!shape.empty()) {
    expected.erase(expected.begin() + std::ssize(expected) / 3);
    shape.erase(shape.size() / 3);
    EXPECT_EQ(std::vector(shape.begin(), shape.end()), expected);
  }
  EXPECT_EQ(to_string(Shape{2, 3, 4, 5}.range(1, 3)), "[3, 4]");
  EXPECT_EQ((Shape{1 << 20, 1 << 20}.numel()), std::int64_t{1} << 40);
  EXPECT_NE(Shape{1}, (Shape{1, 1}));
}

TEST(Shapes, CountFromTheEndAndRefuseOtherEntries) {
  const Shape shape{2, 3};
  EXPECT_EQ(shape[-1], 3);
  EXPECT_EQ(shape[-2], 2);
  for (const int index : {2, -3}) {
    EXPECT_TRUE(fails([&] { shape[index]; }, {"[2, 3]", "entry " + std::to_string(index)}));
  }
  EXPECT_TRUE(fails([] { Shape().back(); }, {"[]"}));
}

TEST(Configs, QuoteTheKeysThatTomlDoes) {
  EXPECT_EQ(to_string(Config{{"a_1-b", 1}, {"a.b", 2}, {"x = 1, y", 3}, {"", 4}}),
            R"({a_1-b = 1, "a.b" = 2, "x = 1, y" = 3, "" = 4})");
}

std::vector<std::int64_t> offsets(const Layout& layout) {
  std::vector<std::int64_t> result{layout.offset};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    for (const std::int64_t start : std::exchange(result, {})) {
      for (std::int64_t i = 0; i < layout.shape[axis]; ++i) {
        result.push_back(start + i * layout.strides[axis]);
      }
    }
  }
  return result;
}

TEST(Layouts, RewritingKeepsTheWalk) {
  std::mt19937 random(1);
  int views = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Shape shape;
    for (auto rank = random() % 5; rank > 0; --rank) shape.push_back(1 + random() % 4);
    Shape order = identity_order(shape.size());
    std::shuffle(order.begin(), order.end(), random);
    Layout layout = dense(shape, order);
    EXPECT_EQ(extent(layout), shape.numel());
    EXPECT_TRUE(is_dense(permuted(layout, memory_order(layout))));
    EXPECT_EQ(permuted(permuted(layout, order), inverse_order(order)), layout);

    layout.offset = 7;
    for (std::int64_t& stride : layout.strides)
      stride *= std::array{1, 1, 1, 0, -1, 2}[random() % 6];
    const std::vector<std::int64_t> walk = offsets(layout);
    EXPECT_EQ(offsets(coalesced(layout)), walk);
    EXPECT_EQ(offsets(canonical(layout)), walk);
    EXPECT_EQ(offset_at(layout, shape.numel() / 2), walk[walk.size() / 2]);
    EXPECT_EQ(is_dense(layout), walk == offsets({{shape.numel()}, {1}, 7}));
    EXPECT_EQ(is_uniform(layout), walk == std::vector<std::int64_t>(walk.size(), 7));
    if (const auto view = reshaped(layout, permuted(shape, order))) {
      EXPECT_EQ(offsets(*view), walk);
      ++views;
    }
  }
  EXPECT_GT(views, 1000);
}

TEST(Layouts, ReshapingNeedsStridesThatFit) {
  const Layout transposed{{4, 6}, {1, 4}};
  EXPECT_EQ(reshaped(transposed, {2, 2, 2, 3}), (Layout{{2, 2, 2, 3}, {2, 1, 12, 4}}));
  EXPECT_FALSE(reshaped(transposed, {24}));
  EXPECT_FALSE(reshaped(transposed, {6, 4}));
  EXPECT_EQ(common_refinement({2, 12}, {6, 4}), (Shape{2, 3, 4}));
  EXPECT_FALSE(common_refinement({2, 3}, {3, 2}));
}

TEST(DTypes, HaveNamesAndSizes) {
  const std::vector<std::pair<std::string, std::size_t>> rows{
      {"float32", 4}, {"float64", 8}, {"bfloat16", 2}, {"int64", 8},
      {"int32", 4},   {"uint8", 1},   {"bool", 1}};
  for (const auto& [name, size] : rows) {
    const DType dtype = parse_dtype(name);
    EXPECT_EQ(to_string(dtype), name);
    EXPECT_EQ(size_of(dtype), size);
    EXPECT_EQ(with_element_type(dtype, []<class T>(T) { return dtype_of<T>(); }), dtype);
  }
  EXPECT_TRUE(fails([] { parse_dtype("flaot32"); }, {"'flaot32'", "did you mean 'float32'"}));
}

TEST(DTypes, BFloat16RoundsToNearestEvenAndKeepsNan) {
  const std::vector<std::pair<std::uint32_t, std::uint16_t>> rows{
      {0x3f807fff, 0x3f80}, {0x3f808000, 0x3f80}, {0x3f808001, 0x3f81}, {0x3f818000, 0x3f82},
      {0x7f7fffff, 0x7f80}, {0xff800000, 0xff80}, {0x7f800001, 0x7fc0}, {0xffffffff, 0xffff}};
  for (const auto& [wide, narrow] : rows) {
    EXPECT_EQ(BFloat16(std::bit_cast<float>(wide)).bits, narrow) << std::hex << wide;
  }
}

TEST(DTypes, EveryConversionIsDefined) {
  EXPECT_EQ(convert_element<std::int64_t>(1e300), std::numeric_limits<std::int64_t>::max());
  EXPECT_EQ(convert_element<std::int64_t>(-1e30f), std::numeric_limits<std::int64_t>::min());
  EXPECT_EQ(convert_element<std::int32_t>(std::nan("")), 0);
  EXPECT_EQ(convert_element<std::uint8_t>(-1.5), 255);
}

TEST(Devices, AreParsedAndPrinted) {
  for (const char* name : {"cpu", "cuda:0", "cuda:12"})
    EXPECT_EQ(to_string(parse_device(name)), name);
  EXPECT_EQ(parse_device("cuda"), Device::cuda(0));
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"}) {
    EXPECT_THROW(parse_device(name), InputError) << name;
  }
}

TEST(Streams, TakeEveryPartOfATensorsType) {
  const TensorType type{{32, 5}, DType::int64};
  std::ostringstream out;
  out << type << "; " << type.shape << "; " << type.dtype << "; " << Device::cuda(1);
  EXPECT_EQ(out.str(), "int64 [32, 5]; [32, 5]; int64; cuda:1");
}

TEST(Contexts, SetTheThreadCountOfOneThreadForAWhile) {
  const int usual = thread_count();
  set_thread_count(5);
  {
    const ContextScope scope({.threads = 3});
    const ContextScope unchanged({});
    EXPECT_EQ(thread_count(), 3);
    std::thread([] { EXPECT_EQ(thread_count(), 5); }).join();
  }
  EXPECT_TRUE(fails([] { set_thread_count(-1); }, {"thread count", "-1"}));
  EXPECT_EQ(thread_count(), 5);
  set_thread_count(0);
  EXPECT_EQ(thread_count(), usual);
}

TEST(Contexts, UseTheBestInstructionSetUnlessTold) {
  const std::vector<std::string_view> names = cpu::supported_instruction_sets();
  EXPECT_EQ(instruction_set(), names.front());
  EXPECT_EQ(names.back(), "baseline");
  for (const std::string_view name : names) {
    const InstructionSetScope set(name);
    EXPECT_EQ(instruction_set(), name);
  }
}

TEST(Messages, SuggestTheNearestName) {
  const std::vector<std::string> names{"linear", "relu", "gelu"};
  EXPECT_EQ(suggest("Liner", names), "did you mean 'linear'?");
  EXPECT_EQ(suggest("rleu", names), "did you mean 'relu'?");
  EXPECT_EQ(suggest("pool", names), "the choices are 'linear', 'relu', 'gelu'");
  EXPECT_EQ(suggest("weight", std::vector<std::string>{"file"}), "the choices are 'file'");
}

}  // namespace
}  // namespace glia::test
