#include "nn/copies.hpp"

#include "core/fail.hpp"
#include "ir/cell_observer.hpp"
#include "nn/walk.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace glia::nn {
namespace {

using Walk = Module::Walk;
using Address = std::uintptr_t;

Address address_of(const void* place) { return reinterpret_cast<Address>(place); }

thread_local bool is_unshared = false;

/// An address may be out of date, as that of a vector's element. So `members` has the last word.
struct Register {
  /// It is never destroyed, since static modules may outlive it.
  static Register& instance();

  void remove(const Module* object) {
    const auto entry = objects.extract(object);
    if (!entry) return;
    entry.mapped().shared->copies.erase(const_cast<Module*>(object));
    for (const Address handle : entry.mapped().handles) {
      const auto [first, last] = owners.equal_range(handle);
      owners.erase(std::find_if(first, last, [&](auto& owner) { return owner.second == object; }));
    }
  }

  void add(const Module* object, std::vector<Address> handles) {
    const std::shared_ptr<Module::Shared>& shared = Walk::shared_pointer(*object);
    const auto known = objects.find(object);
    if (known != objects.end() && known->second.shared == shared &&
        known->second.handles == handles) {
      return;
    }
    remove(object);
    shared->copies.insert(const_cast<Module*>(object));
    for (const Address handle : handles) owners.emplace(handle, object);
    objects[object] = {shared, std::move(handles)};
  }

  /// None if `other` is the same member of another copy, as when a whole object is assigned.
  std::vector<const Module*> owners_of(Address handle, Address other) {
    std::vector<const Module*> found;
    const auto others = owners.equal_range(other);
    for (auto [each, last] = owners.equal_range(handle); each != last; ++each) {
      const auto is_twin = [&, object = each->second](const auto& owner) {
        return objects[owner.second].shared == objects[object].shared &&
               other - address_of(owner.second) == handle - address_of(object);
      };
      if (std::none_of(others.first, others.second, is_twin)) found.push_back(each->second);
    }
    return found;
  }

  struct Entry {
    std::shared_ptr<Module::Shared> shared;
    std::vector<Address> handles;
  };

  /// It also guards `copies` and `is_current` of each module.
  std::mutex mutex;
  std::unordered_map<const Module*, Entry> objects;
  std::unordered_multimap<Address, const Module*> owners;
};

template <class Handle>
void assign_each_twin(const Handle& handle, const Handle& other, const auto& assign) {
  if (is_unshared) return;
  Register& all = Register::instance();
  std::unique_lock lock(all.mutex);
  const std::vector<const Module*> owners = all.owners_of(address_of(&handle), address_of(&other));
  lock.unlock();
  const Unshared unshared;
  for (const Module* owner : owners) {
    const Named<void*> own = Walk::handles(*owner);
    const auto member = std::ranges::find(own, &handle, &std::pair<std::string, void*>::second);
    if (member == own.end()) continue;
    if constexpr (std::same_as<Handle, Module>) Walk::refuse_if_within(*owner, other);
    note_change(*owner);
    for (const Module* copy : copies_of(*owner)) {
      for (const auto& [name, twin] : Walk::handles(*copy)) {
        if (name == member->first && twin != &handle) assign(*static_cast<Handle*>(twin));
      }
    }
  }
}

Register& Register::instance() {
  static Register* const all = [] {
    ir::on_rebinding = [](const Cell& handle, const Cell& other) {
      assign_each_twin(handle, other, [&](Cell& twin) { twin = other; });
    };
    return new Register;
  }();
  return *all;
}

std::vector<Address> addresses_in(const Module& object) {
  std::vector<Address> addresses;
  for (const auto& [name, handle] : Walk::handles(object)) addresses.push_back(address_of(handle));
  return addresses;
}

}  // namespace

void enlist(const Module& object) {
  std::vector<Address> handles = addresses_in(object);
  const std::lock_guard lock(Register::instance().mutex);
  Register::instance().add(&object, std::move(handles));
}

void enlist_copy(const Module& copy, const Module& original) {
  std::vector<Address> handles = addresses_in(original), twins;
  for (const Address handle : handles) {
    if (Walk::holds(original, handle))
      twins.push_back(handle - address_of(&original) + address_of(&copy));
  }
  const std::lock_guard lock(Register::instance().mutex);
  Register::instance().add(&original, std::move(handles));
  Register::instance().add(&copy, std::move(twins));
}

void dismiss(const Module& object) {
  const std::lock_guard lock(Register::instance().mutex);
  Register::instance().remove(&object);
}

std::vector<Module*> copies_of(const Module& module) {
  const auto& copies = Walk::shared(module).copies;
  const std::lock_guard lock(Register::instance().mutex);
  return {copies.begin(), copies.end()};
}

void assign_twins(const Module& handle, const Module& other,
                  const std::function<void(Module&)>& assign) {
  assign_each_twin(handle, other, assign);
}

void depend_on_members(const Module& module) {
  const Flag& is_current = Walk::shared(module).is_current;
  const std::lock_guard lock(Register::instance().mutex);
  is_current.get();
}

void note_change(const Module& module) {
  Flag& is_current = Walk::shared(module).is_current;
  const std::lock_guard lock(Register::instance().mutex);
  std::exchange(is_current, Flag(true)).set(false);
}

Unshared::Unshared() : was_unshared_(std::exchange(is_unshared, true)) {}

Unshared::~Unshared() { is_unshared = was_unshared_; }

}  // namespace glia::nn
