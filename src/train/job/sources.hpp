#pragma once

#include <glia/config.hpp>
#include <glia/files.hpp>

#include <string>
#include <vector>

namespace glia::job {

/// All samples of a variable, as its file has them.
struct Column {
  std::string name;
  /// The file, and the variable in it. That is empty for a file with just one array.
  std::string path;
  std::string variable;
  /// Whether the name comes from a table's header.
  bool named = false;
  /// Undefined for text labels.
  Tensor values = {};
  std::vector<std::string> labels = {};

  Shape shape() const;
  /// "data.csv: 'speed'"
  std::string origin() const;
};

struct Samples {
  std::vector<Column> inputs;
  std::vector<Column> targets;
};

/// The keys that say where samples come from, and those that this version refuses.
std::vector<std::string> source_keys();
std::vector<std::string> planned_source_keys();

struct SourceDefaults {
  /// The variables in `file` when the section names none. Without inputs, all others are taken.
  std::vector<std::string> inputs = {};
  std::vector<std::string> targets = {};
  /// Whether a table's targets are the names of classes even where they look like numbers.
  bool named_classes = false;
};

/// Reads what [data] or [validation] names, and checks that it is finite and has one length.
Samples read_samples(const Config& section, const SourceDefaults& defaults);

/// `section` with every variable spelled out, and with absolute paths.
Config resolved_sources(const Config& section, const Samples& samples);

/// Takes one character, or "tab".
char parse_mark(const std::string& text);

}  // namespace glia::job
