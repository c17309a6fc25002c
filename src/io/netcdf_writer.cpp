#include "io/netcdf_writer.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "io/hdf5_module.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <set>

namespace glia {
namespace io {
namespace {

void require_netcdf_name(const std::string& name, const std::string& path) {
  if (is_netcdf_name(name)) return;
  fail<InputError>(
      "{}: '{}' is no NetCDF name, which is 1 to 255 bytes of UTF-8 without '/' or control "
      "characters",
      path, name);
}

void require_sound_header(const NetcdfHeader& header, const std::string& path) {
  constexpr std::size_t most_axes = 32;
  std::set<std::string> names;
  // The size of each dimension, and the first variable that has it.
  std::map<std::string, std::pair<std::int64_t, std::string>> dimensions;
  for (const std::string& key : header.attributes.keys()) require_netcdf_name(key, path);
  for (const NetcdfHeader::Variable& variable : header.variables) {
    const std::string& name = variable.name;
    const Shape& shape = variable.type.shape;
    require_netcdf_name(name, path);
    for (const std::string& key : variable.attributes.keys()) require_netcdf_name(key, path);
    if (!names.insert(name).second)
      fail<InputError>("{}: several variables are called '{}'", path, name);
    if (shape.size() > most_axes)
      fail<InputError>("{}: '{}' has {} axes, and HDF5 takes {}", path, name, shape.size(),
                       most_axes);
    if (variable.dimensions.size() != shape.size()) {
      fail<InputError>("{}: '{}' has the shape {}, but the dimensions [{}]", path, name, shape,
                       fmt::join(variable.dimensions, ", "));
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& dimension = variable.dimensions[axis];
      require_netcdf_name(dimension, path);
      const auto& [size, owner] =
          dimensions.try_emplace(dimension, shape[axis], name).first->second;
      if (size == shape[axis]) continue;
      fail<InputError>("{}: the dimension '{}' has the size {} in '{}', but {} in '{}'", path,
                       dimension, size, owner, shape[axis], name);
    }
  }
  for (const NetcdfHeader::Variable& variable : header.variables) {
    if (!dimensions.contains(variable.name) || variable.dimensions == std::vector{variable.name})
      continue;
    fail<InputError>("{}: '{}' is named after a dimension, so that must be its only one", path,
                     variable.name);
  }
}

}  // namespace

bool is_netcdf_name(const std::string& name) {
  constexpr std::size_t longest = 255;
  const auto is_reserved = [](unsigned char x) { return x < ' ' || x == '/' || x == 127; };
  return !name.empty() && name.size() <= longest && name != "." && is_utf8(name) &&
         std::ranges::none_of(name, is_reserved);
}

NetcdfWriter::NetcdfWriter(const std::string& path, NetcdfHeader header)
    : path_(path), file_(path) {
  require_sound_header(header, path);
  for (NetcdfHeader::Variable& variable : header.variables) {
    if (variable.type.dtype == DType::bfloat16) variable.type.dtype = DType::float32;
  }
  const NetcdfLayout layout = hdf5_module(path).lay_out_netcdf(header, path);
  for (const auto& [position, bytes] : layout.metadata) {
    file_.seek(position);
    file_.write(bytes);
  }
  for (std::size_t i = 0; i < header.variables.size(); ++i) {
    const NetcdfHeader::Variable& variable = header.variables[i];
    if (variable.texts) continue;
    const Config* fill = variable.attributes.find("_FillValue");
    variables_[variable.name] = {variable.type,
                                 fill != nullptr ? std::optional(fill->as<double>()) : std::nullopt,
                                 layout.offsets[i]};
  }
}

NetcdfWriter::~NetcdfWriter() = default;

void NetcdfWriter::write(const std::string& name, const Shape& start, const Tensor& values) {
  const auto found = variables_.find(name);
  if (found == variables_.end()) fail("{}: there are no numbers called '{}'", path_, name);
  Storage& variable = found->second;
  const Shape &whole = variable.type.shape, &size = values.shape();
  bool fits = start.size() == whole.size() && size.size() == whole.size();
  for (std::size_t axis = 0; fits && axis < whole.size(); ++axis)
    fits = start[axis] >= 0 && start[axis] + size[axis] <= whole[axis];
  if (!fits)
    fail("{}: '{}' has the shape {}, and no part {} at {}", path_, name, whole, size, start);
  if (size.numel() == 0) return;

  const Tensor filled = variable.fill && is_floating(values.dtype())
                            ? where(isnan(values), *variable.fill, values)
                            : values;
  const View<const std::byte> elements = filled.to(variable.type.dtype).read<std::byte>();
  // A run in the file spans the last axes that the box has whole, and the one before them.
  std::size_t outer = whole.size();
  while (outer > 0 && size[outer - 1] == whole[outer - 1]) --outer;
  if (outer > 0) --outer;
  const std::size_t element = size_of(variable.type.dtype);
  const std::size_t run_bytes = size.range(outer, size.size()).numel() * element;
  for (std::int64_t run = 0, runs = size.range(0, outer).numel(); run < runs; ++run) {
    std::int64_t position = 0, stride = 1, rest = run;
    for (std::size_t axis = whole.size(); axis-- > 0; stride *= whole[axis]) {
      position += (start[axis] + (axis < outer ? rest % size[axis] : 0)) * stride;
      if (axis < outer) rest /= size[axis];
    }
    file_.seek(variable.offset + position * element);
    file_.write(as_text(elements.span().subspan(run * run_bytes, run_bytes)));
  }
  variable.written += size.numel();
}

void NetcdfWriter::commit() {
  for (const auto& [name, variable] : variables_) {
    if (variable.written == variable.type.shape.numel()) continue;
    fail("{}: '{}' has the shape {}, but got {} elements", path_, name, variable.type.shape,
         variable.written);
  }
  file_.commit();
}

}  // namespace io

void write_netcdf(const std::string& path, const std::vector<LabelledArray>& variables,
                  const Config& attributes) {
  io::NetcdfHeader header{.attributes = attributes};
  for (const LabelledArray& array : variables) {
    if (array.values.defined() && !array.texts.empty())
      fail<InputError>("{}: '{}' has both values and texts", path, array.name);
    header.variables.push_back(
        {array.name,
         array.values.defined() ? array.values.type() : TensorType{{std::ssize(array.texts)}},
         array.dimensions, array.attributes,
         array.values.defined() ? std::nullopt : std::optional(array.texts)});
  }
  io::NetcdfWriter writer(path, std::move(header));
  for (const LabelledArray& array : variables) {
    if (array.values.defined())
      writer.write(array.name, Shape::filled(array.values.rank(), 0), array.values);
  }
  writer.commit();
}

}  // namespace glia
