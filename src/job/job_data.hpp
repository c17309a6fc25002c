#pragma once

#include <glia/job.hpp>

#include "job/parts.hpp"
#include "job/sources.hpp"

// [data], [validation] and [test] together.
namespace glia::job {

/// What a task reads, in the order of the members.
class JobData {
 public:
  /// Checks the keys, of which [data] may have further ones. `stored` is the signature of a model
  /// to go on from, or null. Keeps the references.
  JobData(const TaskContext& context, const Signature* stored, const Config& checkpoint,
          const Names& further_keys);

  /// Reads [data] into `samples`, and cuts it into `parts`.
  Samples& read();
  /// Notes the split and the weights, for fine-tuning and evaluation.
  void record(Signature& signature) const;
  /// Checks the parts that have files of their own against the signature, to which `samples` are
  /// matched, and against each other. Returns the validation samples, if they are such a part.
  std::optional<Samples> read_own_parts(const Signature& signature);
  /// Gives the run the notes, the resolved sections, and the identity of all but [data]. From then
  /// on, nothing can be opened beside the samples.
  void describe(TaskSetup& setup);

  Samples samples;
  Parts parts;

 private:
  bool has_own(const char* name) const;
  SourceOptions source_options(const Signature* known) const;
  Samples read_own(const char* name, const Signature& signature);
  void refuse_overlap(const Samples& held, const char* name, const Samples& other,
                      const char* other_name);

  const TaskContext& context_;
  const Config& section_;
  const Signature* stored_;
  const Config& checkpoint_;
  Config split_, identity_, resolved_;
  Names notes_;
};

/// One part of a run, by its resolved job and its model. The samples are matched to the model and
/// streamed, and only those of the part are kept. Throws if the job has no such part.
Samples read_part(const Config& job, Part part, const Signature& model, SourceOptions options);

}  // namespace glia::job
