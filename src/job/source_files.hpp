#pragma once

#include "data/broadcast.hpp"
#include "job/sources.hpp"

#include <map>

// The files of a section, and their variables as columns.
namespace glia::job {

/// The same for every path and link to a file.
std::string file_id(const std::string& path);
Names files_matching(const Config& pattern, const std::string& base);
/// An entry whose "file", if it has one, holds wherever the job is.
Config with_absolute_file(Config entry, const std::string& base);

/// Whether the files are tables, and one of them has text in that column.
bool holds_text(const io::FileSet& files, const std::string& name);
/// Throws if the name is one of the samples' dimensions, but no variable of the files.
void require_coordinate(const io::FileCount& samples, const io::FileSet& files,
                        const std::string& name);
/// The dimensions that the inputs and the targets have within a sample.
Names dimensions_within(const Samples& samples);

class SourceFiles {
 public:
  /// `main` is the section's `file`, or null.
  SourceFiles(SourceOptions options, TableOptions table, const Config* main);

  /// Each is opened once, however many variables come from it.
  const io::FileSet& open(const Config& name);
  const std::map<std::string, io::FileSet>& opened() const { return files_; }
  /// The first with such a variable: the main one, any that is open, or one of the other files.
  /// Null if there is none.
  const io::FileSet* holding(const std::string& name);

  /// Without its values.
  Column described(const io::FileSet& files, const std::string& name) const;
  /// Times are counted as by the `model`'s field, which may be null.
  Column column(const io::FileSet& files, const std::string& name, const Names& sample_dims,
                const Field* model);
  Column column_beside(const std::vector<io::FileCount>& samples, const io::FileSet& files,
                       const std::string& name, const Names& within, const Field* model);
  Column text_column(const io::FileSet& files, const std::string& name);

  // As in `Samples`.
  std::set<std::string> ids;
  std::set<Names> mentioned_names;
  Names notes;

 private:
  /// Tables without a header must agree with each other in what they mention.
  void check_mentions(const io::ArrayFile& file, bool is_first);
  Column column_of(const io::FileSet& files, const std::string& name,
                   const std::function<std::shared_ptr<const io::SampleArray>()>& opening);
  /// A column that knew its tables would keep their text in memory.
  void detach_from_tables(Column& column, const io::FileSet& files);

  bool is_held_out_;
  /// Its pointers are not used.
  SourceOptions options_;
  TableOptions table_;
  Config main_;
  std::map<std::string, io::FileSet> files_;
  std::vector<const io::FileSet*> order_;
  std::map<const Table*, io::Runs> lines_;
};

}  // namespace glia::job
