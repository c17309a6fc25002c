#pragma once

#include "signature/port_codec.hpp"

#include <unordered_map>

namespace glia {

/// The inputs or the outputs of a signature, ready for use.
struct Side {
  /// Keeps references. Throws unless each field is sound, and is in one port. `what` is "input",
  /// "output" or "target".
  Side(const std::vector<Field>& all, const std::vector<Port>& described, std::string_view what,
       bool is_built_in = false);

  /// Throws for a name that no field has.
  std::size_t position_of(std::string_view name) const;
  /// Takes a tensor for each field or else for each port, and gives each the shape of that. Throws
  /// unless they fit, and have as many rows as each other.
  std::vector<Tensor> shaped(std::vector<Tensor> tensors) const;
  /// A tensor for each port from one for each field, and back. The values of a target also stand
  /// for any spreads and quantiles that are left off the end.
  std::vector<Tensor> join(const std::vector<Tensor>& values) const;
  std::vector<Tensor> separate(const std::vector<Tensor>& joined) const;
  /// Whether there is one port, and a flattened sample of it has all fields in their order.
  bool is_one_line() const;

  const std::vector<Field>& fields;
  std::vector<PortCodec> ports;
  std::string_view role;
  std::unordered_map<std::string_view, std::size_t> positions;
};

}  // namespace glia
