#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>
#include <glia/tensor_map.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::test {
namespace {

Tensor counting(const Shape& shape) {
  return reshape(arange(shape.numel(), DType::float32), shape);
}

// Calls that mean something else in PyTorch, or to their reader, do not compile.
#define COMPILES(call)                     \
  ([]<class T = Tensor>() {                \
    return requires(const T& x) { call; }; \
  }())
static_assert(COMPILES(max(x, 0)) && !COMPILES(max(x, 0.5)) && !COMPILES(min(x, 0.5F)));
static_assert(COMPILES(sum(x, std::size_t{1}, true)) && !COMPILES(sum(x, true)));
static_assert(!COMPILES(mean(x, 0, 1)) && !COMPILES(argmax(x, true)));
static_assert(COMPILES(variance(x, 0, true, 0)) && !COMPILES(variance(x, false)) &&
              !COMPILES(variance(x, 0, 0, 1)));
static_assert(COMPILES(norm(x, -1, true)) && COMPILES(norm(x, {1})));
static_assert(!COMPILES(norm(x, 1)) && !COMPILES(norm(x, 2, -1)) && !COMPILES(norm(x, INFINITY)));
static_assert(COMPILES(softmax(x, 1, 0.5)) && !COMPILES(softmax(x, 0.5)));
static_assert(!COMPILES(log_softmax(x, 2.0)) && !COMPILES(concat({x, x}, 0.5)));
static_assert(COMPILES(interpolate(x, 2)) && !COMPILES(interpolate(x, 2.0)));
#undef COMPILES

TEST(Tensors, AreMadeWithTheirTypesAndValues) {
  EXPECT_EQ(tensor({1.0, 2.0}).type(), (TensorType{{2}, DType::float64}));
  EXPECT_EQ(tensor({true, false}, {2, 1}).to_vector<bool>(), (std::vector{true, false}));
  EXPECT_TRUE(near(full({2}, 7, DType::int32), tensor({7, 7})));
  EXPECT_TRUE(holds(linspace(-1, 1, 5), {-1, -0.5, 0, 0.5, 1}));
  EXPECT_TRUE(holds(linspace(3, 4, 1), {3}));
  EXPECT_TRUE(near(linspace(0, 49, 50, DType::int64), arange(50)));
  EXPECT_TRUE(holds(arange(2.5), {0, 1, 2}));
  EXPECT_EQ(arange(256, DType::uint8)[-1].item<int>(), 255);
  std::array<double, 3> halves{};
  linspace(0, 1, 3).copy_to(std::span(halves));
  EXPECT_EQ(halves, (std::array{0.0, 0.5, 1.0}));
  EXPECT_TRUE(holds(eye(2), {1, 0, 0, 1}));
  constexpr std::int64_t big = (std::int64_t{1} << 53) + 1;
  EXPECT_EQ(scalar(big, DType::int64).item<std::int64_t>(), big);
}

TEST(Tensors, OperationsGiveTheDocumentedDTypes) {
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int64,
                            DType::int32, DType::uint8}) {
    const Tensor x = ones({2, 2}, dtype);
    for (const Tensor& y : {x + 1, max(x), where(x > 0, x, 0), concat({x, x})}) {
      EXPECT_EQ(y.dtype(), dtype);
    }
    EXPECT_EQ(sum(x).dtype(), is_floating(dtype) ? dtype : DType::int64);
    EXPECT_EQ((x < x).dtype(), DType::boolean);
    EXPECT_EQ(argmax(x).dtype(), DType::int64);
    if (is_floating(dtype)) {
      EXPECT_TRUE(near(matmul(x, x), 2 * x));
    }
  }
}

TEST(Tensors, CopiesAndSlicesNeverSeeLaterWrites) {
  Tensor x = counting({2, 2});
  const Tensor copy = x;
  Tensor row = x[1];
  const auto view = x.read<float>();
  x.write<float>()(1, 0) = 7;
  row.write<float>()[1] = 8;
  x += 10;
  EXPECT_TRUE(holds(x, {10, 11, 17, 13}));
  EXPECT_TRUE(holds(row, {2, 8}));
  EXPECT_TRUE(holds(copy, {0, 1, 2, 3}));
  EXPECT_EQ(view(1, 0), 2);
}

TEST(Tensors, WhatIsTakenWhileAViewIsOpenIsASnapshot) {
  Tensor x = zeros({2, 1});
  const View<float> view = x.write<float>();
  const Buffer cell(x);
  const std::vector<Tensor> taken{x, x[0], transpose(x), watch(x), detach(x)};
  view[0] = 1;
  EXPECT_TRUE(holds(x, {1, 0}));
  EXPECT_TRUE(holds(cell, {0, 0}));
  for (const Tensor& snapshot : taken) EXPECT_TRUE(holds(sum(snapshot), {0}));
}

TEST(Tensors, AnUnsharedTensorIsWrittenInPlace) {
  Tensor x = counting({5});
  const float* before = x.read<float>().data();
  EXPECT_EQ(x.write<float>().data(), before);
}

TEST(Tensors, ViewsAreRowMajorAndOutliveTheirTensor) {
  const auto view = transpose(counting({2, 3})).read<float>();
  EXPECT_EQ(std::vector(view.begin(), view.end()), (std::vector<float>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(counting({2, 3}).read<std::byte>().size(), 24);

  Tensor repeated = broadcast_to(scalar(1), {3});
  repeated.write<float>()[1] = 5;
  EXPECT_TRUE(holds(repeated, {1, 5, 1}));
}

TEST(Tensors, BorrowedMemoryIsSeenButNeverWritten) {
  std::vector<double> memory{0, 1, 2, 3, 4, 5};
  Tensor fortran = wrap(memory.data(), {2, 3}, column_major({2, 3}));
  const Tensor reversed = wrap(&memory.back(), {3}, {-2});
  const Tensor row = fortran[1];
  const Tensor computed = fortran * 1;
  const Buffer cell(wrap(memory.data(), {6}));
  memory[1] = 10;
  EXPECT_TRUE(holds(fortran, {0, 2, 4, 10, 3, 5}));
  EXPECT_TRUE(holds(row, {10, 3, 5}));
  EXPECT_TRUE(holds(reversed + 0, {5, 3, 10}));
  EXPECT_TRUE(holds(computed, {0, 2, 4, 1, 3, 5}));
  EXPECT_TRUE(holds(cell, {0, 1, 2, 3, 4, 5}));
  fortran.write<double>()[0] = -1;
  EXPECT_EQ(memory[0], 0);
}

TEST(Tensors, ArePrintedReadably) {
  EXPECT_EQ(to_string(Tensor()), "undefined");
  EXPECT_EQ(to_string(scalar(0.1)), "0.1");
  EXPECT_EQ(to_string(zeros({0, 2})), "[]");
  EXPECT_EQ(to_string(tensor({true, false})), "[ true, false]");
  EXPECT_EQ(to_string(tensor({1.5, -2.0, 30.0, 4.0}, {2, 2})), "[[1.5,  -2],\n [ 30,   4]]");
  EXPECT_EQ(to_string(arange(2000)), "[   0,    1,    2, ..., 1997, 1998, 1999]");
}

TEST(Tensors, AreCutAndJoined) {
  const Tensor x = counting({2, 3});
  const Tensor picks = tensor({2, 0});
  const std::vector<std::pair<Tensor, std::vector<double>>> rows{
      {slice(x, 1, -100, 100, 2), {0, 2, 3, 5}},
      {slice(x, 1, 2, 1), {}},
      {split(x, {1, 2}, 1)[1], {1, 2, 4, 5}},
      {chunk(x, 3, -1)[2], {2, 5}},
      {stack(unbind(x), 1), {0, 3, 1, 4, 2, 5}},
      {insert(x, 1, 1, tensor({8.0f, 9.0f})), {0, 8, 1, 2, 3, 9, 4, 5}},
      {update_slice(x, 0, -1, ones({3})), {0, 1, 2, 1, 1, 1}},
      {pad(x[0], 0, 1, 2, PadMode::constant, 7), {7, 0, 1, 2, 7, 7}},
      {from_flat(to_flat({x, scalar(9)}), {{5}, {2, 1}})[1], {5, 9}},
      {index_copy(x, 1, picks, -ones({2, 2})), {-1, 1, -1, -1, 4, -1}},
      {scatter(x, 1, unsqueeze(picks, 1), -ones({2, 1})), {0, 1, -1, -1, 4, 5}},
      {segment_sum(x[0] >= 0, tensor({1, 1, 1}), 2), {0, 3}},
      {slice(interpolate(counting({1, 1, 2}), 82), 2, 40, 43), {0, 0, 1}},
      {one_hot(picks, 3), {0, 0, 1, 1, 0, 0}},
      {matmul(x, x[0]), {5, 14}},
      {contract(x, x, 0, 0), {9, 12, 15, 12, 17, 22, 15, 22, 29}},
      {contract(x, x, 1, 1, 1), {5, 50}},
  };
  for (std::size_t i = 0; i < rows.size(); ++i)
    EXPECT_TRUE(holds(rows[i].first, rows[i].second)) << i;
}

TEST(Cells, AreSharedAndTheirValuesAreNot) {
  const Buffer cell(zeros({2}));
  const Buffer same = cell;  // NOLINT(performance-unnecessary-copy-initialization)
  const Tensor before = cell;
  cell.assign(watch(cell) + 2);
  EXPECT_TRUE(holds(same, {2, 2}));
  EXPECT_TRUE(holds(before, {0, 0}));
  EXPECT_FALSE(has_history(cell));
  cell.reset(arange(3));
  EXPECT_TRUE(near(same, arange(3)));
}

TEST(TensorMaps, KeepTheirOrderAndNameWhatIsMissing) {
  TensorMap map{{"y", scalar(1)}, {"x", scalar(2)}};
  map.set("y", scalar(3));
  EXPECT_EQ(map.names(), (std::vector<std::string>{"y", "x"}));
  EXPECT_TRUE(holds(map["y"], {3}));
  EXPECT_TRUE(fails([&] { map["z"]; }, {"'z'", "'y', 'x'"}));
}

TEST(Errors, NameTheOperationAndTheRealValues) {
  const Tensor x = zeros({32, 5});
  const Tensor whole = arange(4);
  const Tensor image = zeros({1, 4, 6, 6});
  const float number = 0;
#define EXPECT_REFUSED(expression, ...) \
  EXPECT_TRUE(fails([&] { static_cast<void>(expression); }, {__VA_ARGS__}))
  EXPECT_REFUSED(matmul(x, zeros({6, 64})), "matmul: inner sizes differ: [32, 5] x [6, 64]");
  EXPECT_REFUSED(matmul(zeros({2, 1, 1}), zeros({3, 1, 1})), "matmul", "[2, 1, 1]", "[3, 1, 1]");
  EXPECT_REFUSED(linear(x, zeros({3, 4})), "linear", "[3, 4]", "[32, 5]");
  EXPECT_REFUSED(contract(x, x, 0, 1), "contract", "[32, 5]");
  EXPECT_REFUSED(x + zeros({32}), "add", "[32, 5]", "[32]");
  EXPECT_REFUSED(x * x.to(DType::float64), "multiply", "float32 [32, 5]", "float64 [32, 5]");
  EXPECT_REFUSED(x + Tensor(), "add", "undefined");
  EXPECT_REFUSED(whole / 2, "divide", "int64 [4]");
  EXPECT_REFUSED(whole + 0.5, "add", "0.5");
  EXPECT_REFUSED(whole.to(DType::uint8) + 256, "256", "uint8");
  EXPECT_REFUSED(where(x, x, x), "where", "bool");
  EXPECT_REFUSED(logical_not(x), "logical_not", "bool");
  EXPECT_REFUSED(sum(x, 2), "sum", "axis 2", "[32, 5]");
  EXPECT_REFUSED(sum(x, {1, -1}), "sum", "twice");
  EXPECT_REFUSED(max(zeros({0})), "max", "empty");
  EXPECT_REFUSED(layer_norm(x, {}, {}, std::nan("")), "layer_norm", "eps");
  EXPECT_REFUSED(pad(x, 0, 1, 1, PadMode::reflect, 7), "pad", "constant mode");
  EXPECT_REFUSED(max_pool(image, 2, {.count_include_pad = false}), "max_pool", "average");
  EXPECT_REFUSED(conv(image, zeros({1, 4, 3, 3}), {}, {.padding = 1, .same = true}), "conv",
                 "not both");
  EXPECT_REFUSED(reshape(x, {7, -1}), "reshape", "[32, 5]", "[7, -1]");
  EXPECT_REFUSED(reshape(x, {-1, -1}), "reshape", "-1");
  EXPECT_REFUSED(permute(x, {0}), "permute", "[32, 5]");
  EXPECT_REFUSED(broadcast_to(x, {5}), "broadcast_to", "[32, 5]", "[5]");
  EXPECT_REFUSED(slice(x, 0, 0, 1, 0), "slice", "step");
  EXPECT_REFUSED(x[32], "32", "[32, 5]");
  EXPECT_REFUSED(split(x, {1, 2}), "split", "[1, 2]", "[32, 5]");
  EXPECT_REFUSED(concat({x, transpose(x)}), "concat", "[32, 5]", "[5, 32]");
  EXPECT_REFUSED(concat({}), "concat", "at least one");
  EXPECT_REFUSED(pad(x, 1, 5, 0, PadMode::reflect), "pad", "[32, 5]");
  EXPECT_REFUSED(index_select(x, 0, x), "index_select", "integers");
  EXPECT_REFUSED(index_add(x, 0, whole, x), "index_add", "[4, 5]", "[32, 5]");
  EXPECT_REFUSED(layer_norm(x, zeros({4})), "layer_norm", "[4]", "[32, 5]");
  EXPECT_REFUSED(conv(image, zeros({2, 3, 3, 3})), "conv", "[1, 4, 6, 6]", "[2, 3, 3, 3]");
  EXPECT_REFUSED(conv(image, zeros({2, 4, 7, 7})), "conv", "7", "6");
  EXPECT_REFUSED(conv(image, zeros({2, 4, 3, 3}), {}, {.stride = 0}), "conv", "stride");
  EXPECT_REFUSED(max_pool(image, {2, 2, 2}), "max_pool", "[2, 2, 2]");
  EXPECT_REFUSED(scaled_dot_product_attention(x, zeros({3, 4}), zeros({3, 4})), "[32, 5]",
                 "[3, 4]");
  EXPECT_REFUSED(scaled_dot_product_attention(x, x, x, {.mask = x > 0}), "mask", "[32, 5]");
  EXPECT_REFUSED(zeros({-1}), "negative");
  EXPECT_REFUSED(zeros({1 << 30, 1 << 30, 1 << 30}), "too many");
  EXPECT_REFUSED(tensor({1.0f, 2.0f}, {3}), "[3]", "2 were given");
  EXPECT_REFUSED(wrap(&number, {1}, {1, 1}), "wrap", "[1, 1]");
  EXPECT_REFUSED(wrap<float>(nullptr, {1}), "wrap", "null");
  EXPECT_REFUSED(x.item<float>(), "float32 [32, 5]");
  EXPECT_REFUSED(x.read<double>(), "float32", "float64");
  EXPECT_REFUSED(x.read<float>()(0, 5), "[0, 5]", "[32, 5]");
  EXPECT_REFUSED(Tensor().shape(), "undefined");
  EXPECT_REFUSED(Buffer(x).assign(whole), "assign", "float32 [32, 5]", "int64 [4]");
  EXPECT_REFUSED(Parameter(whole), "Parameter", "int64");
  EXPECT_REFUSED(randint(3, 3, {1}), "randint", "empty");
  EXPECT_REFUSED(dropout(x, 1.5), "dropout", "1.5");
  EXPECT_REFUSED(multinomial(tensor({1.0, -1.0})), "multinomial", "negative");
  EXPECT_REFUSED(multinomial(ones({5}), 5), "multinomial(weights, 5, true)", "replacement");
  EXPECT_REFUSED(multinomial(tensor({1.0, 0.0}), 2, false), "draw 2", "1 positive");
  EXPECT_REFUSED(arange(300, DType::uint8), "arange", "299", "uint8");
  EXPECT_REFUSED(linspace(-1, 1, 3, DType::uint8), "linspace", "-1", "uint8");
  EXPECT_REFUSED(linspace(0, 1, 0.1), "linspace", "0.1");
  EXPECT_REFUSED(full({1}, 1e40), "1e+40", "float32");
  EXPECT_REFUSED(whole + UINT64_MAX, "add", "does not fit");
#undef EXPECT_REFUSED
}

}  // namespace
}  // namespace glia::test
