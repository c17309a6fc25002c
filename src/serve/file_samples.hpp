#pragma once

#include <glia/predict_files.hpp>

#include "data/sample_array.hpp"
#include "serve/binding.hpp"

namespace glia::serve {

/// The inputs that one file holds, or that several hold together.
struct FileSamples {
  std::string origin;
  std::int64_t count = 0;
  /// A tensor for each input port, with the next few megabytes of samples. None after the last.
  /// Inputs that differ in their rows come whole.
  std::function<Tensors()> next;
  /// Those of its tables, of which some may be empty.
  Names guesses = {};
  /// Where the samples lie in each of their files, by the input with the most dimensions. Empty
  /// unless those have names. If no one input has all sample dimensions, it names no variable. A
  /// file that is one sample has no sizes.
  std::vector<io::FileCount> layout = {};
};

/// Matches all files to the inputs, and throws an `InputError` for one that does not fit. The
/// results keep the reference. Each opens its file again for the first `next`, so that only one at
/// a time takes memory.
std::vector<FileSamples> open_samples(const Side& inputs, const Names& patterns,
                                      const PredictOptions& options);

}  // namespace glia::serve
