// OpenBLAS is loaded when it is asked for, so that building glia-bench does not need it.
#include "measure.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace bench {
namespace {

using namespace glia;

template <class Function>
Function* from_openblas(const char* name) {
  void* const library = dlopen("libopenblas.so.0", RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw std::runtime_error(fmt::format("products needs OpenBLAS: {}", dlerror()));
  return reinterpret_cast<Function*>(function);
}

struct Product {
  int rows, depth, columns;
  /// "NT" is a layer's forward pass, "NN" its input's gradient and "TN" its weight's.
  std::string_view transposes;
};

constexpr Product products[] = {
    {32, 128, 128, "NT"},    {128, 784, 512, "NT"},   {2048, 64, 64, "NT"},    {64, 2048, 64, "TN"},
    {1024, 384, 1536, "NT"}, {1024, 1536, 384, "NN"}, {1536, 1024, 384, "TN"}, {37, 100, 100, "NT"},
};

template <class T>
void time_product(const Product& product, const char* gemm_name, const Options& options) {
  constexpr int row_major = 101, plain = 111, transposed = 112;  // From "cblas.h".
  auto* const gemm = from_openblas<void(int, int, int, int, int, int, T, const T*, int, const T*,
                                        int, T, T*, int)>(gemm_name);
  const int m = product.rows, k = product.depth, n = product.columns;
  const bool flips_a = product.transposes[0] == 'T', flips_b = product.transposes[1] == 'T';
  const Tensor a = randn(flips_a ? Shape{k, m} : Shape{m, k}, options.dtype);
  const Tensor b = randn(flips_b ? Shape{n, k} : Shape{k, n}, options.dtype);
  const auto multiply = compile([=](const Tensor& x, const Tensor& y) {
    return matmul(flips_a ? transpose(x) : x, flips_b ? transpose(y) : y);
  });
  const View<const T> left = a.read<T>(), right = b.read<T>();
  Tensor c = zeros({m, n}, options.dtype);
  const View<T> result = c.write<T>();
  const auto ours = [&] { multiply(a, b); };
  const auto theirs = [&] {
    gemm(row_major, flips_a ? transposed : plain, flips_b ? transposed : plain, m, n, k, 1,
         left.data(), flips_a ? m : k, right.data(), flips_b ? k : n, 0, result.data(), n);
  };

  constexpr int rounds = 3;
  double glia_rate = 0, openblas_rate = 0;
  const auto rate = [&](const std::function<void()>& call) {
    return 2e-9 * m * k * n / median(time_calls(call, options.seconds / (2 * rounds)));
  };
  for (int round = 0; round < rounds; ++round) {
    glia_rate = std::max(glia_rate, rate(ours));
    openblas_rate = std::max(openblas_rate, rate(theirs));
  }
  if (options.json) {
    fmt::print(R"({{"workload": "products", "shape": [{}, {}, {}], "transposes": "{}", )"
               R"("gflops": {:.1f}, "openblas_gflops": {:.1f}}})"
               "\n",
               m, k, n, product.transposes, glia_rate, openblas_rate);
  } else {
    fmt::print("{:5} x{:5} x{:5} {}{:7.1f} GFLOP/s, OpenBLAS{:7.1f}, ratio {:.2f}\n", m, k, n,
               product.transposes, glia_rate, openblas_rate, glia_rate / openblas_rate);
  }
}

}  // namespace

void time_products(const Options& options) {
  // One thread, since each library's idle threads would spin on the other's cores.
  const ContextScope one_thread({.threads = 1});
  from_openblas<void(int)>("openblas_set_num_threads")(1);
  if (!options.json)
    fmt::print("OpenBLAS kernels: {}\n", from_openblas<char*()>("openblas_get_corename")());
  for (const Product& product : products) {
    if (options.dtype == DType::float64) {
      time_product<double>(product, "cblas_dgemm", options);
    } else {
      time_product<float>(product, "cblas_sgemm", options);
    }
  }
}

}  // namespace bench
