#include "io/hdf5/classic_size.hpp"
#include "io/hdf5/data_set.hpp"

#include <glia/ops.hpp>

#include <netcdf.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

namespace glia::io {
namespace {

using Name = std::array<char, NC_MAX_NAME + 1>;

struct NumberType {
  std::string_view npy;
  /// Bytes have none that a reader should assume.
  double default_fill;
};

const std::map<nc_type, NumberType> number_types{
    {NC_BYTE, {"i1", NAN}},
    {NC_UBYTE, {"u1", NAN}},
    {NC_SHORT, {"i2", NC_FILL_SHORT}},
    {NC_USHORT, {"u2", NC_FILL_USHORT}},
    {NC_INT, {"i4", NC_FILL_INT}},
    {NC_UINT, {"u4", NC_FILL_UINT}},
    {NC_INT64, {"i8", static_cast<double>(NC_FILL_INT64)}},
    {NC_UINT64, {"u8", static_cast<double>(NC_FILL_UINT64)}},
    {NC_FLOAT, {"f4", NC_FILL_FLOAT}},
    {NC_DOUBLE, {"f8", NC_FILL_DOUBLE}}};

void check_status(int status, const std::string& origin) {
  if (status != NC_NOERR) {
    fail<InputError>("{} cannot be read as NetCDF: {}", origin, nc_strerror(status));
  }
}

/// An open file.
class Connection {
 public:
  Connection(const std::string& file, const std::string& shown_as) {
    check_status(nc_open(file.c_str(), NC_NOWRITE, &id), shown_as);
  }
  ~Connection() {
    const LibraryLock lock;
    nc_close(id);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  int id = -1;
};

/// A variable of an open file.
struct NetcdfVariable {
  nc_type type() const {
    nc_type found = NC_NAT;
    nc_inq_vartype(group, id, &found);
    return found;
  }

  std::vector<int> dimensions() const {
    int rank = 0;
    nc_inq_varndims(group, id, &rank);
    std::vector<int> ids(rank);
    nc_inq_vardimid(group, id, ids.data());
    return ids;
  }

  std::string dimension_name(int dimension) const {
    Name name{};
    nc_inq_dimname(group, dimension, name.data());
    return name.data();
  }

  /// The names of the group's dimensions that can grow.
  std::vector<std::string> unlimited_dimensions() const {
    int count = 0;
    if (nc_inq_unlimdims(group, &count, nullptr) != NC_NOERR || count == 0) return {};
    std::vector<int> ids(count);
    nc_inq_unlimdims(group, nullptr, ids.data());
    std::vector<std::string> names(count);
    for (int i = 0; i < count; ++i) names[i] = dimension_name(ids[i]);
    return names;
  }

  /// Empty if the attribute is absent, or is not text.
  std::string text(const char* name) const {
    std::size_t length = 0;
    nc_inq_attlen(group, id, name, &length);
    std::string found(length, '\0');
    if (char* string = nullptr;
        length == 1 && nc_get_att_string(group, id, name, &string) == NC_NOERR) {
      found = string != nullptr ? string : "";
      nc_free_string(1, &string);
    } else {
      nc_get_att_text(group, id, name, found.data());
    }
    return found.substr(0, found.find('\0'));
  }

  Attribute attribute(const char* name) const {
    nc_type kind = NC_NAT;
    std::size_t length = 0;
    if (nc_inq_att(group, id, name, &kind, &length) != NC_NOERR) return {};
    if (!number_types.contains(kind)) return text_attribute(text(name));
    Attribute found{std::vector<double>(length), npy_encoding(number_types.at(kind).npy)->dtype};
    nc_get_att_double(group, id, name, found.values.data());
    return found;
  }

  /// Those of numbers or of one text.
  Config attributes() const {
    Config all = Config::table();
    Name name{};
    for (int i = 0; nc_inq_attname(group, id, i, name.data()) == NC_NOERR; ++i) {
      const Attribute found = attribute(name.data());
      if (!found.text.empty()) all.set(name.data(), found.text);
      if (!found.text.empty() || found.values.empty()) continue;
      Config numbers = Config::list();
      for (const double value : found.values) {
        const bool is_whole = !is_floating(found.dtype) && std::abs(value) < 1e18;
        numbers.push_back(is_whole ? Config(static_cast<std::int64_t>(value)) : Config(value));
      }
      all.set(name.data(), found.values.size() == 1 ? numbers.items()[0] : numbers);
    }
    return all;
  }

  /// By `flag_values` and `flag_meanings`, if those are small whole numbers.
  std::vector<std::string> classes() const {
    constexpr double most = 1 << 16;
    std::size_t length = 0;
    nc_inq_attlen(group, id, "flag_values", &length);
    std::vector<double> values(length);
    if (nc_get_att_double(group, id, "flag_values", values.data()) != NC_NOERR) return {};
    std::istringstream meanings(text("flag_meanings"));
    std::vector<std::string> found;
    for (const double value : values) {
      std::string meaning;
      if (!(meanings >> meaning) || !(value >= 0 && value < most)) continue;
      found.resize(std::max<std::size_t>(found.size(), value + 1));
      found[value] = meaning;
    }
    return found;
  }

  int group = 0, id = 0;
};

class NetcdfFile final : public ArrayFile {
 public:
  NetcdfFile(const std::string& file, bool is_classic) : ArrayFile(file), is_classic_(is_classic) {
    const LibraryLock lock;
    const std::shared_ptr<Connection> opened = open();
    const double needed = least_classic_size(opened->id);
    if (const std::uintmax_t size = std::filesystem::file_size(file); size < needed) {
      fail<InputError>("{}: the file is cut short: its variables take {:.0f} bytes, but it has {}",
                       path(), needed, size);
    }
    list_group(opened->id, "");
    // Among thousands of files, describing a few variables costs less than opening each again.
    constexpr std::size_t few = 32;
    if (names().size() > few) return;
    for (const std::string& name : names()) described(name);
  }

  ArrayInfo info(const std::string& name) const override {
    const LibraryLock lock;
    return settled(name).info;
  }

  Tensor read(const std::string& name, const Box& box) const override {
    const LibraryLock lock;
    return read_with(settled(name).packing, name, box);
  }

  std::vector<std::string> read_texts(const std::string& name, std::int64_t first,
                                      std::int64_t count) const override {
    const LibraryLock lock;
    const std::shared_ptr<Connection> file = open();
    const NetcdfVariable variable = locate(*file, name);
    const std::vector<int> axes = variable.dimensions();
    if (axes.size() > 2) return {};
    std::size_t length = 1;
    if (!axes.empty()) nc_inq_dimlen(variable.group, axes[0], &length);
    count = std::min(count, static_cast<std::int64_t>(length) - first);
    std::array<std::size_t, 2> start{static_cast<std::size_t>(first), 0};
    std::array<std::size_t, 2> size{static_cast<std::size_t>(count), 1};
    if (axes.size() == 2) nc_inq_dimlen(variable.group, axes[1], &size[1]);
    const auto get = [&](void* out) {
      check_status(nc_get_vara(variable.group, variable.id, start.data(), size.data(), out),
                   origin(name));
    };
    std::vector<std::string> texts;
    if (variable.type() == NC_STRING) {
      std::vector<char*> strings(count * size[1]);
      get(static_cast<void*>(strings.data()));
      for (const char* string : strings) texts.emplace_back(string != nullptr ? string : "");
      nc_free_string(strings.size(), strings.data());
    } else if (variable.type() == NC_CHAR) {
      std::string letters(count * size[1], '\0');
      get(letters.data());
      for (std::int64_t i = 0; i < count; ++i)
        texts.emplace_back(letters.substr(i * size[1], size[1]).c_str());
    }
    for (std::string& text : texts) text.erase(text.find_last_not_of(' ') + 1);
    return texts;
  }

  /// "/" stands for the file itself, whose dimensions are the unlimited ones.
  std::optional<Annotations> annotations(const std::string& name) const override {
    if (name == "/") return Annotations{.dimensions = unlimited_};
    const bool has_numbers = std::ranges::find(names(), name) != names().end();
    if (!has_numbers && !not_numbers_.contains(name)) return {};
    const LibraryLock lock;
    const std::shared_ptr<Connection> file = open();
    const NetcdfVariable variable = locate(*file, name);
    Annotations found{.attributes = variable.attributes(), .has_numbers = has_numbers};
    for (const int dimension : variable.dimensions())
      found.dimensions.push_back(variable.dimension_name(dimension));
    // The last axis of characters only spells each text.
    if (variable.type() == NC_CHAR && !found.dimensions.empty()) found.dimensions.pop_back();
    return found;
  }

 private:
  struct Variable {
    ArrayInfo info;
    Packing packing;
    /// Integers are not until they are known to have no gaps, or have become real.
    bool is_settled = false;
  };

  /// The library would take a path with "//" in it for a URL.
  std::shared_ptr<Connection> open() const {
    return connection_.get([&] {
      require_unchanged();
      return std::make_shared<Connection>(std::filesystem::canonical(stamp_.full_path()), path());
    });
  }

  Variable& described(const std::string& name) const {
    if (const auto known = variables_.find(name); known != variables_.end()) return known->second;
    const std::shared_ptr<Connection> file = open();
    const NetcdfVariable variable = locate(*file, name);
    const Attributes find = [&](const char* key) { return variable.attribute(key); };
    const NumberType& type = number_types.at(variable.type());
    const Packing packing(*npy_encoding(type.npy), find, type.default_fill);
    ArrayInfo found{.dtype = packing.dtype(),
                    .units = units_from(find),
                    .classes = variable.classes(),
                    .calendar = variable.text("calendar")};
    for (const int dimension : variable.dimensions()) {
      std::size_t length = 0;
      check_status(nc_inq_dimlen(variable.group, dimension, &length), origin(name));
      found.shape.push_back(static_cast<std::int64_t>(length));
      found.dimensions.push_back(variable.dimension_name(dimension));
      found.labels.push_back(labels_of(name, found.dimensions.back()));
    }
    int storage = NC_CONTIGUOUS;
    std::vector<std::size_t> chunk(found.shape.size());
    nc_inq_var_chunking(variable.group, variable.id, &storage, chunk.data());
    if (storage == NC_CHUNKED) found.chunk = std::vector<std::int64_t>(chunk.begin(), chunk.end());
    return variables_.emplace(name, Variable{found, packing}).first->second;
  }

  /// Integers become real if some were never written, which only reading them all can show.
  const Variable& settled(const std::string& name) const {
    Variable& variable = described(name);
    if (variable.is_settled) return variable;
    stored_size(origin(name), {variable.info.shape, &variable.packing.stored()});
    if (!is_floating(variable.info.dtype) && has_gaps(variable, name)) {
      variable.packing = variable.packing.with_gaps();
      variable.info.dtype = variable.packing.dtype();
    }
    variable.is_settled = true;
    return variable;
  }

  bool has_gaps(const Variable& variable, const std::string& name) const {
    if (!is_classic_) {
      const DataSet stored = data_set(name);
      if (stored.shape() != variable.info.shape || stored.has_gaps()) return true;
    }
    if (!variable.packing.has_fills()) return false;
    bool found = false;
    for_each_box(variable.info, [&](const Box& box) {
      found = found || isnan(sum(read_with(variable.packing.with_gaps(), name, box))).item<bool>();
    });
    return found;
  }

  /// NetCDF-4 is read through HDF5, which opens a file several times faster and knows which chunks
  /// were written. NetCDF 4.9 also mistakes a variable for the dimension of its name.
  DataSet data_set(const std::string& name) const {
    const std::shared_ptr<Handle> file = hdf5_.get([&] {
      require_unchanged();
      connection_.close();  // HDF5 would go on with the settings that NetCDF opened the file with.
      return open_for_reading(stamp_.full_path(), path());
    });
    const std::string apart = std::string(name).insert(name.rfind('/') + 1, "_nc4_non_coord_");
    return {*file, H5Lexists(*file, apart.c_str(), H5P_DEFAULT) > 0 ? apart : name, origin(name)};
  }

  Tensor read_with(const Packing& packing, const std::string& name, const Box& box) const {
    if (!is_classic_) return data_set(name).read(box, packing, is_floating(packing.dtype()));
    const std::shared_ptr<Connection> file = open();
    const NetcdfVariable variable = locate(*file, name);
    if (variable.dimensions().size() != box.size.size() ||
        !number_types.contains(variable.type()) ||
        number_types.at(variable.type()).npy != packing.stored().npy) {
      fail<InputError>("{} has changed since the file was opened", origin(name));
    }
    const std::vector<std::size_t> start(box.start.begin(), box.start.end());
    const std::vector<std::size_t> size(box.size.begin(), box.size.end());
    return packing.unpack(origin(name), box.size, [&](std::span<std::byte> out) {
      check_status(nc_get_vara(variable.group, variable.id, start.data(), size.data(), out.data()),
                   origin(name));
    });
  }

  void list_group(int group, const std::string& prefix) {
    int count = 0;
    check_status(nc_inq_nvars(group, &count), path());
    Name name{};
    // The dimension of each variable that has a number or a text for each of its positions.
    std::map<std::string, std::string> lists;
    // Those of them that have dates, and the dimensions that stand for time.
    std::set<std::string> dated, times;
    for (const std::string& dimension : NetcdfVariable{group}.unlimited_dimensions()) {
      times.insert(prefix + dimension);
      unlimited_.push_back(dimension);
    }
    for (int id = 0; id < count; ++id) {
      const NetcdfVariable variable{group, id};
      check_status(nc_inq_varname(group, id, name.data()), path());
      const std::string full_name = prefix + name.data();
      const bool has_numbers = number_types.contains(variable.type());
      const std::vector<int> axes = variable.dimensions();
      if (axes.size() == 1 || (axes.size() == 2 && variable.type() == NC_CHAR)) {
        const std::string dimension = prefix + variable.dimension_name(axes[0]);
        if (has_numbers || variable.type() == NC_CHAR || variable.type() == NC_STRING)
          lists.emplace(full_name, dimension);
        if (dimension == full_name) coordinates_.insert(full_name);
        if (has_numbers && variable.text("units").find(" since ") != std::string::npos &&
            (dimension == full_name || variable.text("standard_name") != "forecast_reference_time"))
          dated.insert(full_name);
        if (dimension == full_name && variable.text("axis") == "T") times.insert(dimension);
        for (const char* word : {"time", "Time", "TIME"}) {
          if (dimension.find(word, prefix.size()) != std::string::npos) times.insert(dimension);
        }
      }
      if (!has_numbers) {
        not_numbers_.insert(full_name);
        continue;
      }
      add_names({full_name});
      std::istringstream others(variable.text("bounds") + ' ' + variable.text("coordinates"));
      for (std::string other; others >> other;) coordinates_.insert(prefix + other);
    }
    // A dimension's own variable goes before auxiliary ones, of which the first by name counts.
    for (const auto& [list, dimension] : lists) {
      if (!coordinates_.contains(list)) continue;
      AxisLabels& labels = axis_labels_[dimension];
      std::string& label = not_numbers_.contains(list) ? labels.texts : labels.numbers;
      if (label.empty() || list == dimension) label = list;
    }
    // But along a time, dates go before mere counts.
    for (const std::string& list : dated) {
      const std::string& dimension = lists.at(list);
      if (!coordinates_.contains(list) || !times.contains(dimension)) continue;
      std::string& label = axis_labels_[dimension].numbers;
      if (!dated.contains(label)) label = list;
    }
    if (nc_inq_grps(group, &count, nullptr) != NC_NOERR) return;
    std::vector<int> children(count);
    nc_inq_grps(group, nullptr, children.data());
    for (const int child : children) {
      check_status(nc_inq_grpname(child, name.data()), path());
      list_group(child, prefix + name.data() + '/');
    }
  }

  /// A dimension's coordinate variable is in the variable's own group or in one around it.
  AxisLabels labels_of(const std::string& variable, const std::string& dimension) const {
    for (std::filesystem::path group = variable; !group.empty();) {
      group = group.parent_path();
      if (axis_labels_.contains(group / dimension)) return axis_labels_.at(group / dimension);
    }
    return {};
  }

  std::string find_other(const std::string& name) const override {
    if (name.starts_with('/') && name.size() > 1) return find(without_root(name));
    if (!not_numbers_.contains(name)) return ArrayFile::find_other(name);
    fail<InputError>("{} holds text or a type of the file's own; save plain numbers", origin(name));
  }

  NetcdfVariable locate(const Connection& file, const std::string& name) const {
    const std::size_t leaf = name.rfind('/') + 1;
    NetcdfVariable variable{file.id};
    if (leaf > 0) {
      const std::string group = '/' + name.substr(0, leaf - 1);
      check_status(nc_inq_grp_full_ncid(file.id, group.c_str(), &variable.group), origin(name));
    }
    check_status(nc_inq_varid(variable.group, name.c_str() + leaf, &variable.id), origin(name));
    return variable;
  }

  bool is_classic_;
  std::set<std::string> not_numbers_;
  std::vector<std::string> unlimited_;
  std::map<std::string, AxisLabels> axis_labels_;
  KeptHandle connection_, hdf5_;
  /// Under the `LibraryLock`.
  mutable std::map<std::string, Variable> variables_;
};

}  // namespace

std::shared_ptr<ArrayFile> open_netcdf(const std::string& path, bool is_classic) {
  return std::make_shared<NetcdfFile>(path, is_classic);
}

}  // namespace glia::io
