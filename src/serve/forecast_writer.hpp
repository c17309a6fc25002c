#pragma once

#include "serve/forecast_inputs.hpp"

namespace glia::serve {

/// Writes the steps of a forecast as they come, as NetCDF, HDF5, NPY or CSV.
class ForecastWriter {
 public:
  /// Keeps references. Throws if the outputs cannot go where the options say.
  static std::unique_ptr<ForecastWriter> open(const std::vector<Field>& outputs,
                                              const ForecastInputs& inputs,
                                              const ForecastOptions& options);
  ForecastWriter() = default;
  virtual ~ForecastWriter() = default;
  ForecastWriter(const ForecastWriter&) = delete;
  ForecastWriter& operator=(const ForecastWriter&) = delete;

  /// Whether it takes some trajectories at a time. Otherwise each call must bring all, and the
  /// steps must come in their order.
  virtual bool takes_parts() const { return false; }
  /// Steps count from 1.
  virtual void write(std::int64_t step, const io::Run& trajectories, const TensorMap& outputs) = 0;
  virtual void commit() = 0;
};

}  // namespace glia::serve
