#pragma once

#include <glia/nn/module.hpp>

// Each copy of a module's class is an object with handles of its own for the members. To keep the
// copies alike, a register knows where those handles lie, so that an assignment to one of them can
// be repeated on its twins.
namespace glia::nn {

/// Registers an object of a module's own class, with the handles that it has at present.
void enlist(const Module& object);
/// The same for a copy whose members are yet to be copied.
void enlist_copy(const Module& copy, const Module& original);
void dismiss(const Module& object);

/// The registered objects of this module.
std::vector<Module*> copies_of(const Module& module);
/// Before `handle` is assigned `other`: if it is a module's member, calls `assign` on its twins.
void assign_twins(const Module& handle, const Module& other,
                  const std::function<void(Module& twin)>& assign);

/// Makes the plan that is being traced last only until `note_change`.
void depend_on_members(const Module& module);
void note_change(const Module& module);

/// While it lives, this thread's assignments reach no twins.
class Unshared {
 public:
  Unshared();
  ~Unshared();
  Unshared(const Unshared&) = delete;
  Unshared& operator=(const Unshared&) = delete;

 private:
  bool was_unshared_;
};

}  // namespace glia::nn
