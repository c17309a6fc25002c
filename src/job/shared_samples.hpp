#pragma once

#include "job/sources.hpp"

#include <exception>
#include <functional>
#include <map>

namespace glia::job {

/// While one lives, the runs on this thread that ask for the same samples read them only once.
class SharedSamples {
 public:
  SharedSamples();
  ~SharedSamples();
  SharedSamples(const SharedSamples&) = delete;
  SharedSamples& operator=(const SharedSamples&) = delete;

  /// Comes before each run. It forgets all samples if this job has other data than the last.
  void follow(const Config& job);

  /// What an earlier run has got for the same arguments of `read_samples`, or else `read()`.
  static Samples get(const Config& section, const SourceOptions& options,
                     const std::function<Samples()>& read);

 private:
  SharedSamples* outer_;
  Config sources_;
  std::map<std::string, Samples> samples_;
  /// Each trial would otherwise read the files again, only to be refused in the same way.
  std::map<std::string, std::exception_ptr> faults_;
};

}  // namespace glia::job
