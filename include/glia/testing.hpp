#pragma once

#include <glia/custom.hpp>
#include <glia/nn/module.hpp>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Helpers for users' own tests. `glia.hpp` leaves this header out.
namespace glia::check {

/// True if a check passed. If not, it says why.
struct [[nodiscard]] Result {
  std::string failure;

  explicit operator bool() const { return failure.empty(); }
};
std::ostream& operator<<(std::ostream& out, const Result& result);

struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-8;
};

/// Whether the shapes agree and each element is within `atol + rtol * |expected|`. NaN is never
/// close, and an infinity only to itself.
Result close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);
/// With the default tolerance, or with none if neither tensor is floating-point.
Result close(const Tensor& actual, const Tensor& expected);

struct GradientOptions {
  /// 2 checks the second derivatives as well.
  int order = 1;
  /// The step of the central differences.
  double eps = 1e-6;
  Tolerance tolerance = {.rtol = 1e-5, .atol = 1e-6};
  /// Of a larger tensor, only so many elements are moved, picked at random.
  std::int64_t max_elements = 64;
};

/// Compares the derivatives by each floating-point input with finite differences, in float64. Each
/// evaluation draws the same random numbers.
Result gradients(const TensorFunction& function, const std::vector<Tensor>& inputs,
                 const GradientOptions& options = {});
Result gradients(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                 const GradientOptions& options = {});
/// The same by the inputs and the trainable parameters, on a float64 clone of the module.
Result module_gradients(const nn::Module& module, const std::vector<Tensor>& inputs,
                        const GradientOptions& options = {});

/// Gives the time in seconds.
using Clock = std::function<double()>;
double steady_seconds();

/// A stopwatch that runs from its construction.
class Timer {
 public:
  explicit Timer(Clock clock = steady_seconds);

  void pause();
  void resume();
  /// Starts again from zero.
  void restart();
  bool running() const { return running_; }
  double seconds() const;

 private:
  Clock clock_;
  double started_;
  double earlier_ = 0;
  bool running_ = true;
};

struct BenchmarkOptions {
  std::int64_t warmup = 3;
  std::int64_t repeats = 20;
  Clock clock = steady_seconds;
};

/// In seconds per call.
struct BenchmarkResult {
  double mean = 0;
  double deviation = 0;
  double median = 0;
  double min = 0;
};
std::ostream& operator<<(std::ostream& out, const BenchmarkResult& timing);

BenchmarkResult benchmark(const std::function<void()>& function,
                          const BenchmarkOptions& options = {});

}  // namespace glia::check

#pragma GCC visibility pop
