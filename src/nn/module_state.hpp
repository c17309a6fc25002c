#pragma once

#include "signature/codec.hpp"

namespace glia::nn {

/// Throws unless weights that go with `stored` keep their meaning in the module at `path`, once it
/// has that signature. `slot` is the module's, or null if it has none.
void require_adoptable(const Signature& stored, const detail::SignatureSlot* slot,
                       const std::string& path = {});

/// In the pattern, `*` stands for any text.
bool matches(std::string_view pattern, std::string_view path);

}  // namespace glia::nn
