#include <glia/ops/elementwise.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/trace.hpp"
#include "ops/dtypes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace glia {
namespace {

/// A letter for each axis. The axes of an ellipsis are numbered from its end, with 1, 2 and so on.
using Labels = std::string;
constexpr std::string_view ellipsis = "...";

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}

bool has_label(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels those_in(const Labels& labels, const Labels& others, bool are_there = true) {
  Labels kept = labels;
  std::erase_if(kept, [&](char label) { return has_label(others, label) != are_there; });
  return kept;
}

Labels those_not_in(const Labels& labels, const Labels& others) {
  return those_in(labels, others, false);
}

/// A tensor whose labels all differ.
struct Term {
  Tensor values;
  Labels labels;

  Shape axes_of(const Labels& some) const {
    Shape axes;
    for (const char label : some) axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    return axes;
  }

  /// With just these axes: it is summed over its others, and has size 1 on those that it lacks.
  Tensor arranged(const Labels& wanted) const {
    const Labels summed = those_not_in(labels, wanted), added = those_not_in(wanted, labels);
    Term rest{summed.empty() ? values : sum(values, axes_of(summed)),
              added + those_in(labels, wanted)};
    while (rest.values.rank() < std::ssize(wanted)) rest.values = unsqueeze(rest.values, 0);
    return permute(rest.values, rest.axes_of(wanted));
  }
};

/// An equation that has been checked against its operands.
class Equation {
 public:
  Equation(std::string_view text, const std::vector<Tensor>& operands) : text_(text) {
    std::string rest(text);
    std::erase(rest, ' ');
    const std::size_t arrow = rest.find("->");
    const std::string left = rest.substr(0, arrow) + ',';
    if (const auto count = std::ranges::count(left, ','); count != std::ssize(operands))
      refuse(fmt::format("it names {} operands, but {} were given", count, operands.size()));
    std::size_t start = 0;
    for (const Tensor& x : operands) {
      const std::size_t comma = left.find(',', start);
      note_operand(left.substr(start, comma - start), x.shape());
      start = comma + 1;
    }
    note_result(arrow != std::string::npos ? rest.substr(arrow + 2) : implied_result(left));
  }

  double elements_of(const Labels& labels) const {
    double count = 1;
    for (const char label : labels) count *= static_cast<double>(sizes.at(label));
    return count;
  }

  std::vector<Labels> inputs;
  Labels result;
  /// After broadcasting.
  std::map<char, std::int64_t> sizes;

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    fail("einsum: in '{}', {}", text_, cause);
  }

  Labels spelled_out(std::string written, std::int64_t ellipsis_axes) const {
    Labels letters = written, numbers;
    const std::size_t place = written.find(ellipsis);
    if (place != std::string::npos) letters.erase(place, ellipsis.size());
    if (!std::ranges::all_of(letters, is_letter))
      refuse(fmt::format("'{}' has more than letters and one ellipsis", written));
    if (place == std::string::npos) return letters;
    if (ellipsis_axes >= 'A') refuse(fmt::format("an ellipsis has {} axes", ellipsis_axes));
    for (std::int64_t axis = ellipsis_axes; axis > 0; --axis) numbers += static_cast<char>(axis);
    return written.replace(place, ellipsis.size(), numbers);
  }

  void note_operand(const std::string& written, const Shape& shape) {
    const Labels& labels = inputs.emplace_back(
        spelled_out(written, std::ssize(shape) + std::ssize(ellipsis) - std::ssize(written)));
    if (labels.size() != shape.size())
      refuse(fmt::format("'{}' does not fit an operand of {}", written, shape));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const char label = labels[axis];
      std::int64_t& size = sizes.try_emplace(label, 1).first->second;
      const std::int64_t own = shape[axis], twin = shape[labels.find(label)];
      if (own != twin || (own != size && own != 1 && size != 1)) {
        refuse(fmt::format("'{}' has the size {}, but also {} in an operand of {}",
                           is_letter(label) ? std::string(1, label) : std::string(ellipsis),
                           own != twin ? twin : size, own, shape));
      }
      if (own != 1) size = own;
    }
  }

  /// The ellipsis, and then the letters that occur once, in the order of their codes.
  std::string implied_result(const std::string& left) const {
    std::string written(ellipsis);
    for (const auto& [label, size] : sizes) {
      if (is_letter(label) && std::ranges::count(left, label) == 1) written += label;
    }
    return written;
  }

  void note_result(const std::string& written) {
    result = spelled_out(written, std::distance(sizes.begin(), sizes.lower_bound('A')));
    for (const char label : result) {
      if (!sizes.contains(label)) refuse(fmt::format("no operand has the result's '{}'", label));
      if (std::ranges::count(result, label) > 1)
        refuse(fmt::format("the result has '{}' twice", label));
    }
  }

  std::string_view text_;
};

/// Takes the diagonals of repeated labels, and drops the axes that are only broadcast.
Term term_of(const Tensor& x, const Labels& labels, const Equation& equation) {
  Term term{x, labels};
  for (const char label : labels) {
    const std::size_t first = term.labels.find(label), last = term.labels.rfind(label);
    if (first == last) continue;
    term.values = diagonal(move_axis(move_axis(term.values, last, -1), first, -2));
    term.labels.erase(last, 1).erase(first, 1) += label;
  }
  for (std::int64_t axis = term.values.rank(); axis-- > 0;) {
    if (term.values.size(axis) == equation.sizes.at(term.labels[axis])) continue;
    term.values = squeeze(term.values, axis);
    term.labels.erase(axis, 1);
  }
  return term;
}

/// `contract` of int64, right in its lowest `bits` bits. The operands are cut into digits so short
/// that the sums of their products are exact in float64.
Tensor contract_integers(const Tensor& a, const Tensor& b, const Shape& summed, std::int64_t batch,
                         int bits) {
  std::uint64_t depth = 1;
  for (const std::int64_t axis : summed) depth *= a.size(axis);
  const int width = std::min(16, (53 - static_cast<int>(std::bit_width(depth))) / 2);
  const std::int64_t base = std::int64_t{1} << width;
  const auto digits_of = [&](Tensor x) {
    std::vector<Tensor> digits;
    for (int done = 0; done < bits; done += width, x = floor_divide(x, base))
      digits.push_back(mod(x, base).to(DType::float64));
    return digits;
  };
  const std::vector<Tensor> left = digits_of(a), right = digits_of(b);
  Tensor total = scalar(0, DType::int64, a.device());
  for (std::size_t place = left.size(); place-- > 0;) {
    total *= base;
    for (std::size_t i = 0; i <= place; ++i)
      total += contract(left[i], right[place - i], summed, summed, batch).to(DType::int64);
  }
  return total;
}

/// The product, summed over all labels but the `needed` ones. `dtype` is that of the final result.
Term multiplied(const Term& a, const Term& b, const Labels& needed, DType dtype) {
  const Labels shared = those_in(a.labels, b.labels);
  const Labels batch = those_in(shared, needed), summed = those_not_in(shared, needed);
  const Labels rows = those_in(those_not_in(a.labels, shared), needed),
               columns = those_in(those_not_in(b.labels, shared), needed);
  const Labels kept = batch + rows + columns;
  // Outer products and dot products gain nothing from being products of matrices.
  if (summed.empty() || kept == batch) {
    const Labels all = kept + summed;
    return {Term{a.arranged(all) * b.arranged(all), all}.arranged(kept), kept};
  }
  const Tensor left = a.arranged(batch + summed + rows),
               right = b.arranged(batch + summed + columns);
  const std::int64_t first = std::ssize(batch);
  const Shape axes = identity_order(first + summed.size()).range(first, first + summed.size());
  return {is_floating(dtype)
              ? contract(left, right, axes, axes, first)
              : contract_integers(left, right, axes, first, 8 * static_cast<int>(size_of(dtype))),
          kept};
}

using TermPair = std::pair<std::size_t, std::size_t>;

/// The labels that the result and the other terms have.
Labels needed_after(TermPair pair, const std::vector<Term>& terms, const Equation& equation) {
  Labels needed = equation.result;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i != pair.first && i != pair.second) needed += terms[i].labels;
  }
  return needed;
}

/// The two terms whose product takes the fewest operations and elements.
TermPair cheapest_pair(const std::vector<Term>& terms, const Equation& equation) {
  std::pair<double, TermPair> best{INFINITY, {0, 1}};
  for (std::size_t j = 1; j < terms.size(); ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      const Labels all = terms[i].labels + those_not_in(terms[j].labels, terms[i].labels);
      const Labels kept = those_in(all, needed_after({i, j}, terms, equation));
      best = std::min(best, {equation.elements_of(all) + equation.elements_of(kept), {i, j}});
    }
  }
  return best.second;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const Equation checked(equation, operands);
  const DType dtype = operands[0].dtype();
  if (dtype == DType::boolean)
    fail("einsum: needs numbers, not {}; convert it with `to`", operands[0].type());
  std::vector<Term> terms;
  for (const Tensor& x : operands) {
    ir::check_same_dtype("einsum", operands[0], x);
    terms.push_back(term_of(is_floating(dtype) ? ir::widened(x) : x.to(DType::int64),
                            checked.inputs[terms.size()], checked));
  }
  while (terms.size() > 1) {
    // An exported graph must be the same for all sizes.
    const TermPair pair = ir::Trace::is_literal() ? TermPair{0, 1} : cheapest_pair(terms, checked);
    terms[pair.first] = multiplied(terms[pair.first], terms[pair.second],
                                   needed_after(pair, terms, checked), dtype);
    terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(pair.second));
  }
  return terms[0].arranged(checked.result).to(dtype);
}

}  // namespace glia
