#pragma once

#include "c/model.hpp"
#include "c/whole_graph.hpp"

#include <mutex>
#include <shared_mutex>

/// A model of one of the two kinds, and its lock.
struct glia_model {
  explicit glia_model(glia::job::Job job);
  glia_model(const glia::Archive& archive, const std::string& origin);

  const glia::nn::Module& module() const;
  const glia::Side& side(glia_role role) const;
  void predict(glia::c::Arrays inputs, glia::c::Arrays outputs) const;
  void save(const std::string& path) const;
  /// For all else. Throws for a whole graph.
  glia::c::Model& by_samples() const;

  std::shared_lock<std::shared_mutex> lock_for_reading() const {
    const std::scoped_lock wait(turnstile_);
    return std::shared_lock(mutex_);
  }
  std::unique_lock<std::shared_mutex> lock_for_changing() {
    const std::scoped_lock hold_up_readers(turnstile_);
    return std::unique_lock(mutex_);
  }

 private:
  std::unique_ptr<glia::c::Model> model_;
  std::unique_ptr<glia::c::WholeGraph> graph_;
  /// Without it, threads that keep predicting would keep a change waiting for ever.
  mutable std::mutex turnstile_;
  mutable std::shared_mutex mutex_;
};
