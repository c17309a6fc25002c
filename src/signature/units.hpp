#pragma once

#include <glia/signature.hpp>

// Units as the CF conventions write them.
namespace glia {

/// "h", for "hours".
std::string usual_spelling(const std::string& symbol);
/// Whether both are stated, and differ in more than their spelling.
bool are_other_units(const std::string& a, const std::string& b);

/// "days", for "days since 2000-01-01". Other units stay as they are.
std::string step_of(const std::string& units);
bool is_time(const Signature::Axis& axis);

}  // namespace glia
