#pragma once

#include "train/job/column.hpp"

#include <glia/config.hpp>
#include <glia/files.hpp>

#include <string>
#include <vector>

namespace glia::job {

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
/// Several ranks leave the samples in their files, if the format lets them read single ones.
Samples read_samples(const Config& section, const SourceDefaults& defaults,
                     const dist::Communicator& ranks);

/// `section` with every variable spelled out, and with absolute paths.
Config resolved_sources(const Config& section, const Samples& samples);

/// Takes one character, or "tab".
char parse_mark(const std::string& text);

}  // namespace glia::job
