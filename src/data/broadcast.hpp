#pragma once

#include "data/sample_array.hpp"

// Variables that lack some of the sample dimensions: static fields, forcings and coordinates.
namespace glia::io {

/// Whether the array names its dimensions, and one of these is not among them.
bool lacks_dimension(const ArrayInfo& array, const Names& dimensions);

struct BesideOptions {
  /// The dimensions that may make up a sample of a variable that is repeated. Any other could be a
  /// sample dimension under another name, and is refused.
  Names within = {};
  /// As `SampleArray` takes them.
  Names dynamic = {};
  const Field* model = nullptr;
};

/// A variable for the samples of another, which is repeated along the dimensions that it lacks, and
/// for each of their files if it is in one. Nothing is stored twice. Throws unless the dimensions
/// that it has agree with theirs.
std::shared_ptr<const SampleArray> open_beside(const std::vector<FileCount>& samples,
                                               const FileSet& files, const std::string& name,
                                               const BesideOptions& options = {});

/// Whether a variable is to be repeated beside these samples, rather than be opened along its
/// `sample_dims`. Unless those are names, only dimensions that are known to lie `within` a sample
/// show that. Null takes any as known.
bool needs_repeating(const std::vector<FileCount>& samples, const FileSet& files,
                     const std::string& name, const Names& sample_dims, const Names* within);

/// The sample dimensions that a repeated array really has. Unset for any other.
std::optional<Names> unrepeated_dimensions(const SampleArray& array);
/// Null unless the array is repeated. Else the same with all its own values in memory.
std::shared_ptr<const SampleArray> loaded_unrepeated(const SampleArray& array);

/// The samples that some arrays span between them, for each file. None if they lack a dimension.
std::vector<FileCount> samples_spanned(const FileSet& files, const Names& arrays,
                                       const Names& dimensions);

}  // namespace glia::io
