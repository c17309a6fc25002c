#include "cpu/hardware.hpp"

#include <hwloc.h>

#include <algorithm>

namespace glia::cpu {
namespace {

Hardware find_hardware() {
  Hardware found;
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return found;
  // The host's threads must stay on their cores.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology) == 0) {
    const auto cores_under = [&](hwloc_obj_t cache) {
      return std::max(
          hwloc_get_nbobjs_inside_cpuset_by_type(topology, cache->cpuset, HWLOC_OBJ_CORE), 1);
    };
    hwloc_obj_t second = hwloc_get_obj_by_type(topology, HWLOC_OBJ_L2CACHE, 0);
    hwloc_obj_t last = hwloc_get_obj_by_type(topology, HWLOC_OBJ_L3CACHE, 0);
    // Virtual machines report odd sizes, or none.
    if (second != nullptr && second->attr->cache.size > 0) {
      const auto bytes = static_cast<std::int64_t>(second->attr->cache.size) / cores_under(second);
      found.cache_bytes = std::clamp<std::int64_t>(bytes, 256 * 1024, 2048 * 1024);
    }
    if (last != nullptr) found.neighbours = std::clamp(cores_under(last), 4, 16);
  }
  hwloc_topology_destroy(topology);
  return found;
}

}  // namespace

const Hardware& hardware() {
  static const Hardware found = find_hardware();
  return found;
}

}  // namespace glia::cpu
