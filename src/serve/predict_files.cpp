#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/predict_files.hpp>

#include "data/file_set.hpp"
#include "io/blame.hpp"
#include "serve/file_samples.hpp"
#include "serve/prediction_writer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <future>

namespace glia {
namespace serve {
namespace {

std::int64_t rows_in(const Tensors& ports) { return ports[0].rank() > 0 ? ports[0].size(0) : 1; }

Tensors each_of(Tensors tensors, const std::function<Tensor(const Tensor&)>& change) {
  for (Tensor& x : tensors) x = change(x);
  return tensors;
}

/// From some parts, each with a tensor for each port, to one.
Tensors concat_parts(const std::vector<Tensors>& parts) {
  if (parts.size() == 1) return parts[0];
  Tensors whole;
  for (std::size_t port = 0; port < parts[0].size(); ++port) {
    Tensors pieces;
    for (const Tensors& part : parts) pieces.push_back(part[port]);
    whole.push_back(concat(pieces));
  }
  return whole;
}

/// So many rows of outputs take a few megabytes, however small the inputs are.
std::int64_t rows_per_call(std::int64_t outputs_per_row) {
  constexpr std::int64_t outputs = 1 << 18;
  return std::bit_floor<std::uint64_t>(outputs /
                                       std::clamp<std::int64_t>(outputs_per_row, 1, outputs));
}

/// Reads and checks the next part of a file on another thread, while this one predicts.
class Prefetcher {
 public:
  Prefetcher(FileSamples file, const Codec& codec) : file_(std::move(file)), codec_(codec) {
    start();
  }

  /// None after the last.
  Tensors take() {
    Tensors ports = ahead_.valid() ? ahead_.get() : Tensors();
    if (!ports.empty()) start();
    return ports;
  }

 private:
  void start() {
    ahead_ = std::async(std::launch::async, [this] {
      const ContextScope one_thread({.threads = 1});
      Tensors ports = file_.next();
      if (!ports.empty()) io::blaming(file_.origin, [&] { check(ports); });
      return ports;
    });
  }

  void check(const Tensors& ports) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const PortCodec& port = codec_.inputs.ports[i];
      // A sample that is dropped may lack even an index.
      const bool skips_gaps = codec_.signature.missing == Missing::drop &&
                              is_floating(ports[i].dtype()) && isnan(sum(ports[i])).item<bool>();
      port.require_valid(skips_gaps ? where(isnan(ports[i]), 0, ports[i]) : ports[i],
                         codec_.may_lack_inputs(), first_);
    }
    first_ += rows_in(ports);
  }

  FileSamples file_;
  const Codec& codec_;
  std::int64_t first_ = 0;
  /// The last member, so that the thread ends before the others do.
  std::future<Tensors> ahead_;
};

class FileRun {
 public:
  FileRun(const Predictor& predictor, const PredictOptions& options)
      : predictor_(predictor), codec_(*predictor.signature()), writer_(codec_.outputs, options) {
    std::int64_t width = 0;
    for (const PortCodec& port : codec_.outputs.ports) {
      if (!is_fixed(port.port.network_shape)) return;
      width += port.port.network_shape.numel();
    }
    rows_per_call_ = rows_per_call(width);
  }

  PredictReport run(const Names& patterns, PredictOptions options) {
    options.table.allow_missing |= codec_.signature.missing != Missing::error;
    std::vector<FileSamples> files = open_samples(codec_.inputs, patterns, options);
    for (const FileSamples& file : files) report_.samples += file.count;
    for (FileSamples& file : files) run_file(std::move(file));
    if (!held_.empty()) writer_.append(concat_parts(held_), {});
    writer_.commit();
    return report_;
  }

 private:
  void run_file(FileSamples file) {
    const std::string origin = file.origin;
    const auto blamed = [&](const auto& action) {
      try {
        return action();
      } catch (const InputError& error) {
        fail<InputError>("{}: {}", origin, error.what());
      }
    };
    Prefetcher parts(std::move(file), codec_);
    Tensors part = parts.take();
    if (held_.empty() && blamed([&] { return predictor_.keeps_samples_apart(arguments(part)); })) {
      for (; !part.empty(); part = parts.take()) blamed([&] { stream(part); });
      is_streaming_ = true;
      return;
    }
    // Samples that act on each other run all at once, and need not give a row each.
    std::vector<Tensors> all;
    for (; !part.empty(); part = parts.take()) all.push_back(part);
    blamed([&] {
      const Tensors results = predict(concat_parts(std::exchange(all, {})));
      is_streaming_ ? writer_.append(results, report_.samples) : held_.push_back(results);
    });
  }

  void stream(const Tensors& part) {
    std::int64_t first = 0;
    do {
      const std::int64_t end = std::min(first + rows_per_call_, rows_in(part));
      const Tensors results =
          predict(each_of(part, [&](const Tensor& x) { return slice(x, 0, first, end); }));
      writer_.append(results, report_.samples);
      std::int64_t width = 0;
      for (const Tensor& values : results) width += sample_shape(values).numel();
      rows_per_call_ = rows_per_call(width);
      first = end;
    } while (first < rows_in(part));
  }

  /// A `Predictor` takes as many tensors as there are fields for those fields, in their order.
  Tensors arguments(const Tensors& ports) const {
    return ports.size() == codec_.inputs.fields.size() ? codec_.inputs.separate(ports) : ports;
  }

  Tensors predict_all(const Tensors& ports) {
    const Tensors inputs = arguments(ports);
    Tensors results;
    try {
      results = predictor_.call(inputs);
    } catch (const Error& error) {
      // Where the signature leaves a shape open, only the network can refuse it.
      if (std::ranges::all_of(codec_.inputs.fields, is_fixed, &Field::shape)) throw;
      throw InputError(error.what());
    }
    if (codec_.has_ranges()) {
      report_.out_of_range += std::ranges::count(predictor_.in_range(inputs).read<bool>(), false);
    }
    return each_of(results, [](const Tensor& y) { return y.rank() == 0 ? unsqueeze(y, 0) : y; });
  }

  /// Samples that training would have dropped never reach the network, and give NaN.
  Tensors predict(const Tensors& ports) {
    if (codec_.signature.missing != Missing::drop) return predict_all(ports);
    const auto as_real = [](const Tensor& y) {
      return is_floating(y.dtype()) ? y : y.to(DType::float64);
    };
    const std::int64_t rows = rows_in(ports);
    Tensor has_gap = zeros({rows}, DType::boolean);
    for (const Tensor& x : ports) {
      if (!is_floating(x.dtype()) || !isnan(sum(x)).item<bool>()) continue;
      has_gap = logical_or(has_gap, max(isnan(flatten(unsqueeze(x, -1), 1)), 1));
    }
    // Each row's place among the results, which get a row of NaN in front.
    std::vector<std::int64_t> kept, places;
    for (const bool is_dropped : has_gap.read<bool>()) {
      if (!is_dropped) kept.push_back(std::ssize(places));
      places.push_back(is_dropped ? 0 : std::ssize(kept));
    }
    if (kept.size() == places.size()) return each_of(predict_all(ports), as_real);
    report_.incomplete += rows - std::ssize(kept);
    const Tensors results = predict_all(
        each_of(ports, [&](const Tensor& x) { return index_select(x, 0, tensor(kept)); }));
    return each_of(each_of(results, as_real), [&](const Tensor& y) {
      const Tensor missing = full(with_batch_axis(sample_shape(y), 1), NAN, y.dtype());
      return index_select(concat({missing, y}), 0, tensor(places));
    });
  }

  const Predictor& predictor_;
  const Codec codec_;
  PredictionWriter writer_;
  PredictReport report_;
  /// One sample shows how large outputs of unknown shape are.
  std::int64_t rows_per_call_ = 1;
  bool is_streaming_ = false;
  std::vector<Tensors> held_;
};

}  // namespace
}  // namespace serve

PredictReport predict_files(const Predictor& predictor, const std::vector<std::string>& inputs,
                            const PredictOptions& options) {
  if (inputs.empty()) fail<InputError>("predict_files: there are no input files");
  for (const std::string& pattern : inputs) {
    for (const std::string& path : io::matching_files(pattern)) {
      std::error_code error;
      if (std::filesystem::equivalent(path, options.out, error)) {
        fail<InputError>("{} is also an input", options.out);
      }
    }
  }
  const NoGrad no_history;
  return serve::FileRun(predictor, options).run(inputs, options);
}

}  // namespace glia
