#pragma once

#include "job/samples.hpp"
#include "train/schema.hpp"

#include <glia/config.hpp>
#include <glia/files.hpp>

#include <string>
#include <vector>

namespace glia::job {

/// The keys that say where samples come from.
std::vector<std::string> source_keys();

struct SourceDefaults {
  /// The variables in `file` when the section names none. Without inputs, all others are taken.
  std::vector<Variable> inputs = {};
  std::vector<Variable> targets = {};
  /// Whether a table's targets are the names of classes even where they look like numbers.
  bool named_classes = false;
  /// A section whose `sample_dims` and `missing` hold unless this one has its own.
  const Config* parent = nullptr;
};

/// Opens and surveys what [data] or [validation] names. The samples stay in their files if they are
/// streamed, or if there are several ranks and the format lets them read single ones.
Samples read_samples(const Config& section, const SourceDefaults& defaults,
                     const dist::Communicator& ranks);

/// `section` with every variable spelled out, and with absolute paths.
Config resolved_sources(const Config& section, const Samples& samples);

/// Takes one character, or "tab".
char parse_mark(const std::string& text);

}  // namespace glia::job
