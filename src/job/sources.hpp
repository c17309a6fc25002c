#pragma once

#include "job/samples.hpp"

// The keys of [data], [validation] and [test] that say where samples come from.
namespace glia::job {

/// Those keys, and these.
Names source_keys_and(Names keys);

struct SourceOptions {
  /// As in `JobOptions`.
  std::string base = {};
  dist::Communicator ranks = {};
  /// A model's fields, which are looked for in `file` when the section names none.
  const Signature* known = nullptr;
  /// A section whose `sample_dims`, `missing`, `where` and `weight` hold unless this one has its
  /// own. Its samples give the static fields that `file` lacks.
  const Config* parent = nullptr;
  const Samples* parent_samples = nullptr;
  /// If there are any, the files that `file` stands for.
  Names paths = {};
  /// Patterns in which to look for what `file` lacks.
  Names other_files = {};
  /// The dimensions whose coordinates may differ between files.
  Names dynamic = {};
  /// The other part's files, as in `Samples`. A pattern leaves them out, unless it matches
  /// nothing else.
  std::set<std::string> taken_files = {};
  /// The other part's, as in `Samples`.
  std::set<Names> mentioned_names = {};
  bool sorts_files_by_bytes = false;
  /// Whatever the section says, as for one pass over the samples.
  bool always_streams = false;
  /// As `choose_streaming` takes it.
  std::optional<Axes> streaming_before = {};
};

/// Opens and scans what the section names. The samples stay in their files if they are streamed, or
/// if there are several ranks and the format lets them read single ones.
Samples read_samples(const Config& section, const SourceOptions& options);

/// The files that `read_samples` would open, as in `Samples`, with these `taken_files`.
std::set<std::string> files_in(const Config& section, const std::string& base,
                               const std::set<std::string>& taken = {});

/// `section` with every variable spelled out, and with absolute paths.
Config resolved_sources(const Config& section, const Samples& samples, const std::string& base);

}  // namespace glia::job
