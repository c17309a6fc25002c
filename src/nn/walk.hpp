#pragma once

#include <glia/nn/module.hpp>

#include "nn/past_passes.hpp"

#include <functional>
#include <string>
#include <unordered_set>

namespace glia::nn {

/// What all copies of a module have in common.
struct Module::Shared {
  Config config;
  Flag training{true};
  Context context = {};
  Flag has_frozen_buffers{false};
  /// In evaluation mode only until it is trained: see "nn/modes.hpp".
  Flag is_resting{false};
  /// Cleared and replaced when a member is added or replaced.
  Flag is_current{true};
  /// The objects of its class that are registered.
  std::unordered_set<Module*> copies = {};
  PastPasses passes = {};
};

/// Traversals of a module and its descendants, parents first. A module that stands in two places
/// is reached twice.
struct Module::Walk {
  using Visitor = std::function<void(const std::string& path, const Module&, const Members&)>;
  using Editor = std::function<void(const std::string& path, Module&, const Members&)>;

  /// Throws if the module is undefined.
  static const std::shared_ptr<Shared>& shared_pointer(const Module& module);
  static Shared& shared(const Module& module) { return *shared_pointer(module); }
  /// The object of the module's own class.
  static const Module& object(const Module& module) { return module.self(); }
  /// Whether the address lies within such an object.
  static bool holds(const Module& object, std::uintptr_t address);
  /// Its members, also the undefined ones. Each is a `Cell` or a `Module`.
  static Named<void*> handles(const Module& object);
  static Members members_of(const Module& module);
  /// A plan that is being traced then lasts only while the module has these members.
  static void note_use(const Module& module);
  /// Before the handle is made to name another module.
  static void note_rebinding(const Module& handle, const Module& other);
  /// Adds the ids of all cells, and the `Shared` of all modules.
  static void collect_ids(const Module& module, std::unordered_set<const void*>& ids);
  static void refuse_if_within(const Module& parent, const Module& child);
  static void visit(const Module& module, const Visitor& visitor, const std::string& path = {});
  /// The editor may rebind the members: no other handle sees that.
  static void edit(Module& module, const Editor& editor, const std::string& path = {});
  /// Visits each module once, as the object that has its hooks.
  static void each_once(const Module& module, const std::function<void(const Module&)>& action);

  // These give a tied cell under each of its names.
  static Named<Parameter> parameters(const Module& module);
  static Named<Buffer> buffers(const Module& module);
  static Named<Cell> cells(const Module& module);
};

}  // namespace glia::nn
