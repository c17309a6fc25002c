#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/predict_files.hpp>

#include "io/blame.hpp"
#include "nn/signed.hpp"
#include "serve/file_samples.hpp"
#include "serve/prediction_writer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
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
  Tensors whole = parts[0];
  for (std::size_t port = 0; parts.size() > 1 && port < whole.size(); ++port) {
    Tensors pieces;
    for (const Tensors& part : parts) pieces.push_back(part[port]);
    whole[port] = concat(pieces);
  }
  return whole;
}

/// For each row, whether it has a NaN. Undefined if none has.
Tensor gaps_in(const Tensors& ports) {
  Tensor gaps;
  for (const Tensor& x : ports) {
    if (!is_floating(x.dtype()) || !isnan(sum(x)).item<bool>()) continue;
    const Tensor own = max(isnan(flatten(unsqueeze(x, -1), 1)), 1);
    gaps = gaps.defined() ? logical_or(gaps, own) : own;
  }
  return gaps;
}

/// While one part of a file is predicted and written, another thread reads and checks the next.
class FileRun {
 public:
  FileRun(const Predictor& predictor, const PredictOptions& options)
      : predictor_(predictor),
        codec_(*predictor.signature()),
        drops_(codec_.signature.missing == Missing::drop),
        writer_(codec_.outputs, options) {}

  PredictReport run(const Names& patterns, PredictOptions options) {
    options.table.allow_missing |= codec_.signature.missing != Missing::error;
    std::vector<FileSamples> files = open_samples(codec_.inputs, patterns, options);
    for (const FileSamples& file : files) report_.samples += file.count;
    for (FileSamples& file : files) run_file(std::exchange(file, {}));
    if (!held_.empty()) writer_.append(concat_parts(held_), {});
    writer_.commit();
    return report_;
  }

 private:
  void run_file(const FileSamples& file) {
    std::int64_t first = 0;
    const auto read = [&] {
      const ContextScope one_thread({.threads = 1});
      Tensors part = file.next();
      if (part.empty()) return part;
      io::blaming(file.origin, [&] { check(part, first); });
      first += rows_in(part);
      return part;
    };
    Tensors part = read();
    const bool is_streamed = held_.empty() && predictor_.keeps_samples_apart(arguments(part));
    const bool is_long = is_streamed && file.count > rows_in(part);
    const ContextScope share({.threads = is_long ? threads_beside_reader(part) : 0});
    std::vector<Tensors> kept;
    while (!part.empty()) {
      std::future<Tensors> next = std::async(std::launch::async, read);
      is_streamed ? stream(part, file.origin) : kept.push_back(part);
      part = next.get();
    }
    if (is_streamed) return;
    // Samples that act on each other run all at once, and need not give a row each.
    part = concat_parts(std::exchange(kept, {}));
    const Tensors results = predict(part, file.origin);
    writer_.has_rows() ? writer_.append(results, report_.samples) : held_.push_back(results);
  }

  /// Whenever the reader takes a core from the network's threads, all of them wait. So a network
  /// that is quick beside the reading leaves it one. Timing would not give the same bits each run.
  int threads_beside_reader(const Tensors& part) const {
    constexpr double flops_per_element_read = 200;
    const nn::Module& network = predictor_.model();
    std::vector<TensorType> types;
    double reading = 0;
    for (const Tensor& x : codec_.encode(part, nn::dtype_of_weights(network))) {
      types.push_back({x.shape(), x.dtype(), network.device()});
      reading += flops_per_element_read * x.numel();
    }
    const int threads = thread_count();
    try {
      const bool is_quick = network.flops(types).forward < reading * threads * (threads - 1);
      return is_quick ? threads - 1 : threads;
    } catch (const Error&) {
      return threads;  // It cannot be traced on so many samples.
    }
  }

  /// Refuses bad values, and counts the samples that are out of range. `first` is the part's place.
  void check(const Tensors& part, std::int64_t first) {
    const Tensor dropped = drops_ ? gaps_in(part) : Tensor();
    for (std::size_t i = 0; i < part.size(); ++i) {
      const Tensor values = dropped.defined() ? where(isnan(part[i]), 0, part[i]) : part[i];
      codec_.inputs.ports[i].require_valid(values, codec_.may_lack_inputs(), first);
    }
    if (!codec_.has_ranges()) return;
    Tensor is_inside = predictor_.in_range(arguments(part));
    if (dropped.defined()) is_inside = logical_or(is_inside, dropped);
    report_.out_of_range += std::ranges::count(is_inside.read<bool>(), false);
  }

  /// So many samples have a few megabytes of outputs, however small their inputs are. Where the
  /// signature does not give the outputs' size, the first sample shows it.
  std::int64_t rows_per_call() const {
    constexpr std::int64_t most_outputs = 1 << 18;
    std::int64_t width = 0;
    for (std::size_t i = 0; i < codec_.outputs.ports.size(); ++i) {
      const Shape& shape =
          shapes_.empty() ? codec_.outputs.ports[i].port.network_shape : shapes_[i];
      width += is_fixed(shape) ? shape.numel() : most_outputs;
    }
    return std::bit_floor<std::uint64_t>(most_outputs /
                                         std::clamp<std::int64_t>(width, 1, most_outputs));
  }

  void stream(const Tensors& part, const std::string& origin) {
    std::int64_t end = 0;
    do {
      const std::int64_t first = std::exchange(end, std::min(end + rows_per_call(), rows_in(part)));
      const Tensors rows = each_of(part, [&](const Tensor& x) { return slice(x, 0, first, end); });
      writer_.append(predict(rows, origin), report_.samples);
    } while (end < rows_in(part));
  }

  /// A `Predictor` takes as many tensors as there are fields for those fields, in their order.
  Tensors arguments(const Tensors& ports) const {
    return ports.size() == codec_.inputs.fields.size() ? codec_.inputs.separate(ports) : ports;
  }

  /// Where the signature leaves a shape open, only the network can tell that the file does not fit.
  Tensors call(const Tensors& ports, const std::string& origin) {
    Tensors results = io::blaming(origin, [&] { return predictor_.call(arguments(ports)); });
    for (std::size_t i = 0; i < results.size(); ++i) {
      Tensor& y = results[i];
      if (y.rank() == 0) y = unsqueeze(y, 0);
      if (drops_ && !is_floating(y.dtype())) y = y.to(DType::float64);
      if (i == shapes_.size()) shapes_.push_back(sample_shape(y));
      if (sample_shape(y) == shapes_[i]) continue;
      fail<InputError>(
          "{}: '{}' has samples of shape {} here, and {} before; predict these files apart", origin,
          codec_.outputs.ports[i].field().name, sample_shape(y), shapes_[i]);
    }
    return results;
  }

  /// Samples that training would have dropped never reach the network, and give NaN.
  Tensors predict(const Tensors& ports, const std::string& origin) {
    const Tensor dropped = drops_ ? gaps_in(ports) : Tensor();
    if (!dropped.defined()) return call(ports, origin);
    // Each row's place among the results, which get a row of NaN in front.
    std::vector<std::int64_t> kept, places;
    for (const bool is_dropped : dropped.read<bool>()) {
      if (!is_dropped) kept.push_back(std::ssize(places));
      places.push_back(is_dropped ? 0 : std::ssize(kept));
    }
    report_.incomplete += std::ssize(places) - std::ssize(kept);
    const auto complete_rows = [&](const Tensor& x) { return index_select(x, 0, tensor(kept)); };
    return each_of(call(each_of(ports, complete_rows), origin), [&](const Tensor& y) {
      const Tensor missing = full(with_batch_axis(sample_shape(y), 1), NAN, y.dtype());
      return index_select(concat({missing, y}), 0, tensor(places));
    });
  }

  const Predictor& predictor_;
  const Codec codec_;
  const bool drops_;
  PredictionWriter writer_;
  PredictReport report_;
  /// Of a sample of each output port, from the first call on.
  std::vector<Shape> shapes_;
  /// The results of files that ran whole, whose rows could not be counted ahead.
  std::vector<Tensors> held_;
};

}  // namespace
}  // namespace serve

PredictReport predict_files(const Predictor& predictor, const std::vector<std::string>& inputs,
                            const PredictOptions& options) {
  if (inputs.empty()) fail<InputError>("predict_files: there are no input files");
  const NoGrad no_history;
  return serve::FileRun(predictor, options).run(inputs, options);
}

}  // namespace glia
