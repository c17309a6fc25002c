#pragma once

#include "c/inference.hpp"
#include "train/job/job.hpp"
#include "train/passes.hpp"

namespace glia::c {

/// A model with its normalisation and its optimizer. It is in evaluation mode between steps.
class Model {
 public:
  explicit Model(job::Job job);
  void save(const std::string& path) const;

  const nn::Module& module() const { return job_.model; }
  const Side& side(glia_role role) const;
  const Inference& inference() const { return *inference_; }

  void share_with(const dist::Communicator& ranks);

  /// The arrays are checked inside, so that all ranks hear of a wrong one.
  struct Samples {
    const glia_array* inputs;
    int input_count;
    const glia_array* targets;
    int target_count;
  };
  void fit_normalization(const Samples& samples);
  double take_step(const Samples& samples);

 private:
  /// This rank's joined samples, and how many each rank has.
  struct Share {
    Tensor inputs, targets;
    Shape counts;
  };

  Share agree_on(const Samples& samples) const;
  void widen_ranges(const Share& share);
  /// Call after the normalisation has changed.
  void compile_inference();

  job::Job job_;
  bool has_own_optimizer_;
  Side outputs_;
  dist::Communicator ranks_;
  Ranges ranges_;
  std::unique_ptr<Inference> inference_;
  std::unique_ptr<Passes> passes_;
};

}  // namespace glia::c
