#pragma once

#include "job/job_data.hpp"
#include "job/model_section.hpp"

namespace glia::job {

/// What a task does in its own way, which otherwise reads its data and makes its model as the
/// supervised one does. The members are called in their order.
class SupervisedVariant {
 public:
  /// The signature is that of the samples or of a stored model, and has no network yet.
  virtual void adapt(Signature& signature, const Samples& samples, const ModelSection& network) = 0;
  /// What the model's signature is fitted to, unless a checkpoint has it.
  virtual Dataset fitting_samples(const JobData& data, const nn::Module& model) const = 0;
  /// Gives the setup its data sets and its objective.
  virtual void make_batches(TaskSetup& setup, const JobData& data,
                            const std::optional<Samples>& validation) = 0;

 protected:
  ~SupervisedVariant() = default;
};

TaskSetup prepare_variant(const TaskContext& context, SupervisedVariant& variant);

}  // namespace glia::job
