#pragma once

#include <glia/predict_files.hpp>

#include "io/array_writer.hpp"
#include "serve/binding.hpp"

namespace glia::serve {

/// Writes what a `Predictor` gives as CSV, NPY or HDF5, some rows at a time.
class PredictionWriter {
 public:
  /// Keeps references. Throws if the outputs cannot go where the options say.
  PredictionWriter(const Side& outputs, const PredictOptions& options);

  /// Takes a tensor for each port. `total` is how many rows all calls bring, unless this is the
  /// only one.
  void append(const Tensors& ports, std::optional<std::int64_t> total);
  bool has_rows() const { return has_rows_; }
  void commit();

 private:
  void append_csv(const Tensors& ports);
  void flush_csv();

  const Side& side_;
  const PredictOptions& options_;
  /// Unset for CSV.
  std::optional<io::ArrayWriter::Kind> kind_;
  std::optional<io::ArrayWriter> arrays_;
  std::optional<io::OutputFile> table_;
  std::string text_;
  bool has_rows_ = false;
};

}  // namespace glia::serve
