#pragma once

#include "job/samples.hpp"
#include "signature/codec.hpp"

// The key `weight`: how much each sample counts, or each place within it.
namespace glia::job {

/// In a signature's `training`, the setting with which the model was trained.
constexpr const char* weight_key = "weight";

/// The setting is an entry for `Samples::open_beside`, or "cos(lat)". The column's `rows` are
/// float64. Throws for a weight that is negative, if all are 0, and unless they fit each target.
Column open_weights(const Samples& samples, const Config& setting);
/// The same in two steps. The check reads the kept samples, and sets the checksum.
Column unchecked_weights(const Samples& samples, const Config& setting);
void check_weights(Column& weights, const Samples& samples);
/// Throws unless one of these samples counts.
void require_some_weight(const Column& weights, const io::Runs& numbers, std::string_view part);

/// Such rows in a shape that broadcasts over the samples of a target.
Tensor weights_over(const Column& target, const Column& weights, const Tensor& rows);

/// From such rows to a batch's "sample_weight", which lines up with all output ports.
class PortWeights {
 public:
  /// The samples have weights, and `encoded` has the targets of one of them. Throws if the ports
  /// would need different arrays.
  PortWeights(const Samples& samples, const Codec& codec, const Batch& encoded);

  Tensor operator()(const Tensor& rows) const;

 private:
  /// Which of a sample's weights goes to each place.
  Tensor sources_;
};

}  // namespace glia::job
