#pragma once

#include <glia/files.hpp>

// Comments and titles may name the columns in countless forms. Glia takes no names from them, but
// it does not match columns by position against what they say.
namespace glia::io {

/// Throws if the lines above the table's data mention two or more of `names` in another order.
void require_mentioned_order(const Table& table, const std::vector<std::string>& names,
                             const std::string& path);

/// The words of the last of those lines that has one for each column, and no number. Or none.
std::vector<std::string> mentioned_names(const Table& table);

}  // namespace glia::io
