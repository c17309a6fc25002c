#pragma once

#include <glia/cell.hpp>

#include "signature/constraints.hpp"
#include "signature/side.hpp"

#include <memory>

namespace glia {

/// A complete signature, and the way through it in both directions.
class Codec {
 public:
  /// `replaced` is the one whose place it takes.
  explicit Codec(Signature complete, const Codec* replaced = nullptr);
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  /// Whether each field that is to be normalised has its statistics.
  bool is_fitted() const;
  bool has_ranges() const { return !signature.inputs[0].min.empty(); }
  bool may_lack_inputs() const { return signature.missing >= Missing::mask; }
  /// The network's inputs, with typical sizes for dynamic axes.
  std::vector<TensorType> examples(std::int64_t rows, DType weights) const;

  /// From joined inputs to the network's.
  std::vector<Tensor> encode(std::vector<Tensor> joined, DType weights) const;
  /// From the network's outputs to a tensor for each port.
  std::vector<Tensor> gather(const std::vector<Tensor>& network_outputs) const;
  /// The inputs that increments and laws need, each under its `given_key`.
  TensorMap given(const std::vector<Tensor>& joined_inputs) const;
  /// From gathered outputs to joined fields in their own units, within their bounds and laws, and
  /// with NaN where training had no value. The scores of classes stay as they are. An encoded batch
  /// serves as `given`.
  std::vector<Tensor> decode(const std::vector<Tensor>& gathered, const TensorMap& given) const;
  /// The same before the bounds and the laws, with a float64 tensor for each field that those
  /// involve.
  std::vector<Tensor> unconstrained(const std::vector<Tensor>& gathered,
                                    const TensorMap& given) const;
  /// Joined inputs after their logarithms and powers.
  std::vector<Tensor> transformed(std::vector<Tensor> joined_inputs) const;
  /// What the network is to give for joined targets, but for the normalisation.
  std::vector<Tensor> learned(std::vector<Tensor> joined_targets, const TensorMap& given) const;
  /// From an encoded batch back to a port's joined targets, in float64.
  Tensor decoded_targets(std::size_t port, const Batch& encoded) const;

  /// The joined inputs and targets in a batch. It has each field by name, or each port as "inputs",
  /// "inputs_1", "targets" and so on. A target that is called as an input is "target.<name>".
  std::vector<Tensor> inputs_in(const Batch& batch) const;
  std::vector<Tensor> targets_in(const Batch& batch) const;
  /// What a batch calls a target.
  std::string target_key(const Field& field) const;
  /// As `targets_in`, but NaN where the batch's masks or its weights leave a target out.
  std::vector<Tensor> counted_targets_in(const Batch& batch) const;
  /// Whether it has any, as that of an objective need not.
  bool has_targets(const Batch& batch) const;
  /// The batch for the network and its losses, with the ports under those names. With `masks` it
  /// has "mask", "mask_1" and so on, for the targets that are not NaN. It also has what is `given`.
  Batch encode(const std::vector<Tensor>& joined_inputs, const std::vector<Tensor>& joined_targets,
               DType weights, bool masks) const;

  const Signature signature;
  const Side inputs, outputs;
  const Constraints constraints;
  /// The names of the inputs that are `given`.
  Names given_inputs;
  /// A plan that holds the transform reads this, and so is made anew once that has changed.
  Flag is_current{true};

 private:
  void check_outputs();
  /// Whether there is more to decoding a port than its normalisation.
  bool is_shaped(const PortCodec& port) const;
  /// Undoes a port's increments and transforms.
  Tensor restored(const PortCodec& port, const Tensor& joined, const TensorMap& given) const;
};

/// Whether two signatures give the network the same numbers, and make the same of its outputs.
bool have_same_transforms(const Signature& a, const Signature& b);

/// The signature of a network that holds all of this one's transforms itself. It has no ports.
Signature in_own_units(const Signature& signature);

namespace detail {
/// What the copies of a module share, so that all of them see a signature being fitted.
struct SignatureSlot {
  void replace(Signature signature) {
    codec = std::make_shared<const Codec>(std::move(signature), codec.get());
  }

  std::shared_ptr<const Codec> codec;
};
}  // namespace detail

}  // namespace glia
