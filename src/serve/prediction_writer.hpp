#pragma once

#include <glia/predict_files.hpp>

#include "io/array_writer.hpp"
#include "serve/binding.hpp"
#include "serve/file_samples.hpp"
#include "serve/netcdf_output.hpp"

namespace glia::serve {

inline bool is_hdf5_path(const std::string& path) {
  return path.ends_with(".h5") || path.ends_with(".hdf5");
}
inline bool is_netcdf_path(const std::string& path) {
  return path.ends_with(".nc") || path.ends_with(".nc4");
}

/// Throws unless predictions can go where the options say.
void require_output_place(const PredictOptions& options);

/// Writes what a `Predictor` gives as CSV, NPY, HDF5 or NetCDF, some rows at a time.
class PredictionWriter {
 public:
  /// Keeps references. Throws if the outputs cannot go where the options say.
  PredictionWriter(const Codec& codec, const PredictOptions& options);

  /// Comes before the first rows. Throws unless the files' samples fit in one output.
  void expect(const std::vector<FileSamples>& files);
  /// Takes a tensor for each port. `total` is how many rows all calls bring, unless this is the
  /// only one.
  void append(const Tensors& ports, std::optional<std::int64_t> total);
  bool has_rows() const { return has_rows_; }
  void commit();

 private:
  void append_csv(const Tensors& ports);
  void flush_csv();
  void append_netcdf(const Tensors& ports, std::optional<std::int64_t> total);
  void flush_netcdf();

  const std::vector<Field>& inputs_;
  const Side& side_;
  const PredictOptions& options_;
  /// Unset for CSV and NetCDF.
  std::optional<io::ArrayWriter::Kind> kind_;
  std::optional<io::ArrayWriter> arrays_;
  std::optional<io::OutputFile> table_;
  std::string text_;
  /// Only for NetCDF, whose output takes it over.
  std::optional<InputGrid> grid_;
  std::optional<NetcdfOutput> netcdf_;
  /// Rows are gathered, since each level of some rows is a write of its own.
  std::vector<TensorMap> gathered_;
  std::int64_t gathered_bytes_ = 0;
  std::map<std::string, std::int64_t> written_;
  bool has_rows_ = false;
};

}  // namespace glia::serve
