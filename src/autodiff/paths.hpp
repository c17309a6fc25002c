#pragma once

#include <glia/autodiff.hpp>

#include "ir/trace.hpp"

#include <memory_resource>
#include <unordered_set>

namespace glia::ir {

/// The ways from some targets to some results, which both modes of differentiation follow.
class Paths {
 public:
  /// Throws if a result has lost its history of a target.
  Paths(const Tensors& ys, const Targets& targets);

  /// All reads of a parameter share its key, and with that one derivative.
  static const void* key_of(const Value& value);
  static const void* key_of(const Target& target);
  /// Those of the node's inputs, and then of its parameters.
  static std::vector<const void*> keys_behind(const Node& node);

  /// Those behind the results that are not older than all targets, oldest first.
  const Nodes& nodes() const { return nodes_; }
  bool is_target(const void* key) const { return targets_.contains(key); }
  /// Whether it is a target, or depends on one.
  bool is_live(const void* key) const { return live_.contains(key); }
  /// Throws if the node hides a way from a target among its outputs to another that is `needed`.
  void refuse_inner_target(const Node& node, const std::vector<bool>& needed) const;

 private:
  const Value* inner_target(const Node& node) const;
  void refuse_outdated(Node& read) const;

  Nodes nodes_;
  std::unordered_set<const void*> targets_;
  std::pmr::monotonic_buffer_resource tables_;
  std::pmr::unordered_set<const void*> live_{&tables_};
};

/// Whether a derivative passes through the node even if it leads to no target on this rank.
bool is_always_live(const Node& node);

/// What stands for the target among `Ancestors`.
std::shared_ptr<const void> identity_of(const Target& target);

}  // namespace glia::ir
