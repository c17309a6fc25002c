#pragma once

#include "signature/fields.hpp"

// What `evaluate_files` returns, as the tables that both the terminal and the report show.
namespace glia::evaluation {

struct TextTable {
  std::string title;
  /// The first is the header.
  std::vector<Names> rows;
  /// So many columns hold names, and the others numbers.
  std::size_t name_columns = 1;
  /// Whether its numbers are those of a confusion matrix.
  bool is_matrix = false;
};

/// Which samples were scored and how, a fact in each row.
std::vector<Names> facts_of(const Config& evaluation);
/// Of all variables: one for those of numbers, and one for those of classes.
std::vector<TextTable> overviews_of(const Config& evaluation);
/// Of one variable: its calibration or its classes, and its rows along each dimension.
std::vector<TextTable> details_of(const Config& variable);

/// A number with four digits, or "-" for none.
std::string shown_figure(const Config& value);

}  // namespace glia::evaluation
