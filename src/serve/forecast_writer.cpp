#include "serve/forecast_writer.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "io/array_writer.hpp"
#include "io/csv_writer.hpp"
#include "io/table_columns.hpp"
#include "serve/netcdf_output.hpp"
#include "serve/prediction_writer.hpp"

#include <algorithm>

namespace glia::serve {
namespace {

std::string trajectory_dimension(const ForecastSource& state, std::size_t axis) {
  return state.others[axis].name.empty() ? numbered("trajectory", axis) : state.others[axis].name;
}

/// In the precision of the data.
DType stored_dtype(const Field& field) {
  return field.dtype == DType::float32 ? field.dtype : DType::float64;
}

class NetcdfForecast final : public ForecastWriter {
 public:
  NetcdfForecast(const std::vector<Field>& outputs, const ForecastInputs& inputs,
                 const std::string& path)
      : fields_(outputs), inputs_(inputs), path_(path) {}

  bool takes_parts() const override { return true; }

  void write(std::int64_t step, const io::Run& trajectories, const TensorMap& outputs) override {
    NetcdfOutput& file = file_ ? *file_ : create(outputs);
    const std::int64_t first = (step - 1) * inputs_.leader().sizes.numel() + trajectories.first;
    for (const auto& [name, values] : outputs) file.write(name, first, values);
  }

  void commit() override { file_.value().commit(); }

 private:
  /// Only a prediction shows the sizes of dynamic axes.
  NetcdfOutput& create(const TensorMap& outputs) {
    const ForecastSource& state = inputs_.leader();
    GridFile start{state.file, state.variable, {}, state.sizes};
    for (std::size_t i = 0; i < state.others.size(); ++i)
      start.sample_dims.push_back(trajectory_dimension(state, i));
    const Signature::Axis& axis = inputs_.times();
    LabelledArray times{axis.name,
                        slice(tensor(axis.coordinates), 0, 1, std::ssize(axis.coordinates)),
                        {axis.name},
                        Config::table()};
    if (!axis.units.empty()) times.attributes.set("units", axis.units);
    if (!axis.calendar.empty()) times.attributes.set("calendar", axis.calendar);
    std::vector<NetcdfOutput::Array> arrays;
    arrays.reserve(fields_.size());
    for (const Field& field : fields_) {
      const Shape shape = with_batch_axis(sample_shape(outputs[field.name]),
                                          times.values.numel() * state.sizes.numel());
      arrays.push_back({field, {shape, stored_dtype(field)}});
    }
    std::vector<Field> inputs(inputs_.sources().size());
    std::ranges::transform(inputs_.sources(), inputs.begin(), &ForecastSource::wanted);
    return file_.emplace(path_, InputGrid(start, times), inputs, arrays,
                         Config{{"forecast_start", inputs_.describe_start()}});
  }

  const std::vector<Field>& fields_;
  const ForecastInputs& inputs_;
  const std::string& path_;
  std::optional<NetcdfOutput> file_;
};

/// Each output is [steps, trajectories..., sample...]. HDF5 has the times too.
class ArrayForecast final : public ForecastWriter {
 public:
  ArrayForecast(const std::vector<Field>& outputs, const ForecastInputs& inputs,
                const std::string& path, io::ArrayWriter::Kind kind)
      : fields_(outputs), inputs_(inputs), path_(path), kind_(kind) {}

  void write(std::int64_t step, const io::Run& /*trajectories*/,
             const TensorMap& outputs) override {
    TensorMap arrays;
    for (const Field& field : fields_) {
      const Tensor rows = outputs[field.name].to(stored_dtype(field));
      arrays.set(field.name, unflatten(rows, 0, with_batch_axis(inputs_.leader().sizes, 1)));
    }
    const Signature::Axis& times = inputs_.times();
    if (kind_ == io::ArrayWriter::Kind::hdf5)
      arrays.set(times.name, tensor({times.coordinates[step]}));
    if (!file_) {
      io::ArrayTypes types;
      for (const auto& [name, values] : arrays)
        types.emplace_back(name, values.type()).second.shape[0] = std::ssize(times.coordinates) - 1;
      file_.emplace(path_, kind_, std::move(types));
    }
    file_->append(arrays);
  }

  void commit() override { file_.value().commit(); }

 private:
  const std::vector<Field>& fields_;
  const ForecastInputs& inputs_;
  const std::string& path_;
  io::ArrayWriter::Kind kind_;
  std::optional<io::ArrayWriter> file_;
};

/// A row for each step and trajectory.
class CsvForecast final : public ForecastWriter {
 public:
  CsvForecast(const ForecastInputs& inputs, const ForecastOptions& options)
      : inputs_(inputs), options_(options) {
    if (!options.out.empty()) file_.emplace(options.out);
  }

  void write(std::int64_t step, const io::Run& trajectories, const TensorMap& outputs) override {
    const Signature::Axis& times = inputs_.times();
    const std::optional<TimeScale> scale = TimeScale::of(times.units, times.calendar);
    const double time = times.coordinates[step];
    Names header{times.name};
    std::vector<io::CsvColumns> columns{
        scale ? io::CsvColumns{zeros({trajectories.size}, DType::int64), {scale->date_of(time)}}
              : io::CsvColumns{full({trajectories.size}, time, DType::float64)}};
    const ForecastSource& state = inputs_.leader();
    for (std::size_t i = 0; i < state.others.size(); ++i) {
      std::vector<std::int64_t> places = trajectories.indices();
      for (std::int64_t& place : places) place = state.position_along(i, place);
      const Signature::Axis& axis = state.others[i];
      header.push_back(trajectory_dimension(state, i));
      columns.push_back(
          axis.coordinates.empty()
              ? io::CsvColumns{tensor(places), axis.labels}
              : io::CsvColumns{index_select(tensor(axis.coordinates), 0, tensor(places))});
    }
    for (const auto& [name, values] : outputs) {
      columns.push_back({values});
      if (step == 1)
        std::ranges::move(io::numbered_names(name, sample_shape(values).numel()),
                          std::back_inserter(header));
    }
    const std::string text = (step == 1 ? io::csv_header(header) : "") + io::csv_rows(columns);
    file_ ? file_->write(text) : options_.print(text);
  }

  void commit() override {
    if (file_) file_->commit();
  }

 private:
  const ForecastInputs& inputs_;
  const ForecastOptions& options_;
  std::optional<io::OutputFile> file_;
};

}  // namespace

std::unique_ptr<ForecastWriter> ForecastWriter::open(const std::vector<Field>& outputs,
                                                     const ForecastInputs& inputs,
                                                     const ForecastOptions& options) {
  using enum io::ArrayWriter::Kind;
  require_output_place(options);
  const std::string& out = options.out;
  if (is_netcdf_path(out)) return std::make_unique<NetcdfForecast>(outputs, inputs, out);
  if (out.empty() || out.ends_with(".csv")) return std::make_unique<CsvForecast>(inputs, options);
  if (out.ends_with(".npy") && outputs.size() > 1) {
    fail<InputError>("the outputs {} do not fit in one array; write them with -o OUT.nc",
                     quoted_list(names_of(outputs)));
  }
  return std::make_unique<ArrayForecast>(outputs, inputs, out, out.ends_with(".npy") ? npy : hdf5);
}

}  // namespace glia::serve
