#pragma once

#include <glia/nn/module.hpp>

#include <functional>
#include <string>

namespace glia::nn {

/// What all copies of a module have in common.
struct Module::Shared {
  Config config;
  Flag training{true};
  Context context = {};
};

/// Traversals of a module and its descendants, parents first. A module that stands in two places
/// is reached twice.
struct Module::Walk {
  using Visitor = std::function<void(const std::string& path, const Module&, const Members&)>;
  using Editor = std::function<void(const std::string& path, Module&, const Members&)>;

  /// Throws if the module is undefined.
  static Shared& shared(const Module& module);
  static Members members_of(const Module& module);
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
