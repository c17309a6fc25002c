#pragma once

#include <glia/archive.hpp>
#include <glia/nn/module.hpp>

#include "signature/fields.hpp"

namespace glia::job {

/// [model]. The fields give the network its sizes, and the network tells how they are laid out.
class ModelSection {
 public:
  /// Reads the file that `from` names. Without a `dtype`, a loaded network keeps its own.
  ModelSection(const Config& section, const std::string& base, std::optional<DType> dtype);

  /// Goes on with the network of a checkpoint, if that is an earlier release's import of this one.
  void follow(const Config& checkpointed);

  /// The signature in that file, which settles the fields, or null.
  const Signature* stored() const { return stored_ ? &*stored_ : nullptr; }
  /// Throws if there is one, and `section` has any of these keys.
  void refuse_if_stored(const Config& section, const Names& keys) const;
  /// Weights from elsewhere have learnt the units that they were trained on.
  Normalization usual_normalization() const;
  /// What a loaded network says that it takes. Throws if it does not say.
  std::vector<Field> declared_inputs() const;

  /// The network for these fields, whose ports it completes. Without output fields it adds one for
  /// each of the network's outputs, to be trained on `loss`.
  nn::Module make(Signature& signature, const Config& loss = {}) const;
  /// The section with the inferred sizes and an absolute path.
  Config resolved(const nn::Module& network) const;

 private:
  const Config& place() const { return section_[section_.contains("layers") ? "layers" : "from"]; }

  const Config& section_;
  DType dtype_ = DType::float32;
  std::string path_;
  Archive archive_;
  std::optional<Signature> stored_;
  /// Undefined if there are `layers`.
  nn::Module loaded_;
};

/// Throws unless the network takes other sizes along the dynamic axes of its inputs, and just the
/// dynamic axes of its outputs follow them.
void check_dynamic_axes(const nn::Module& model);

}  // namespace glia::job
