#pragma once

#include <glia/signature.hpp>

#include <string>

#pragma GCC visibility push(default)

namespace glia {

/// For a program that reads labelled arrays by itself, and describes a sample of one as `found`.
/// Throws an `InputError`, which begins with `origin`, unless a file with that shape and those
/// dimensions, coordinates, units and classes would be taken for the field `wanted`.
void require_matching(const Signature::Field& wanted, const Signature::Field& found,
                      const std::string& origin);

}  // namespace glia

#pragma GCC visibility pop
