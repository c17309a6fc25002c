// The Python package's tests call every row. These check what all rows share.
#include <glia/dispatch.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

namespace glia::test {
namespace {

using dispatch::Argument;
using dispatch::Arguments;

Argument call(std::string_view name, const Arguments& arguments) {
  return dispatch::find(name)->call(arguments);
}

TEST(Dispatch, CallsAnOperationByItsName) {
  const Parameter x(reshape(arange(6, DType::float32), {2, 3}));
  EXPECT_TRUE(holds(*call("sum", {x, Arguments{1}, true}).get_if<Tensor>(), {3, 12}));
  EXPECT_TRUE(holds(*call("sum", {x, {}, false}).get_if<Tensor>(), {15}));
  const Arguments top = *call("topk", {x, 1, -1, true}).get_if<Arguments>();
  EXPECT_TRUE(holds(*top.at(1).get_if<Tensor>(), {2, 2}));
  EXPECT_EQ(dispatch::find("summ"), nullptr);
}

TEST(Dispatch, NamesAnArgumentOfTheWrongKind) {
  const Tensor x = ones({2});
  EXPECT_THROW(call("sin", {"x"}), dispatch::ArgumentError);
  EXPECT_TRUE(fails([&] { call("sum", {x, 0.5, false}); }, {"sum", "argument 2", "an integer"}));
  EXPECT_TRUE(fails([&] { call("matmul", {x}); }, {"argument 2 has nothing in place of a tensor"}));
  EXPECT_TRUE(fails([&] { call("sin", {x, x}); }, {"takes 1 arguments, not 2"}));
  EXPECT_TRUE(fails([&] { call("pad", {x, 0, 1, 1, "wrap", 0}); }, {"'wrap'", "circular"}));
}

TEST(Dispatch, WorksOutSizesAsPythonDoes) {
  const auto whole = [](const char* symbol, std::int64_t a, std::int64_t b) {
    return *call("arithmetic", {symbol, a, b}).get_if<std::int64_t>();
  };
  EXPECT_EQ(whole("//", -7, 2), -4);
  EXPECT_EQ(whole("%", -7, 3), 2);
  EXPECT_EQ(whole("**", 3, 5), 243);
  EXPECT_EQ(whole("max", INT64_MAX, 1), INT64_MAX);
  EXPECT_EQ(*call("arithmetic", {"/", 1, 4}).get_if<double>(), 0.25);
  EXPECT_TRUE(*call("arithmetic", {"<", 1, 1.5}).get_if<bool>());
  EXPECT_TRUE(fails([&] { whole("//", 1, 0); }, {"1 // 0 is no size"}));
}

}  // namespace
}  // namespace glia::test
