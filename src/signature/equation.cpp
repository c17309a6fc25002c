#include "signature/equation.hpp"

#include "core/fail.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace glia {
namespace {

class EquationParser {
 public:
  using Sum = std::vector<Product>;

  explicit EquationParser(std::string_view text) : rest_(text) {}

  Sum equation() {
    Sum left = sum();
    expect('=');
    append(left, sum(), -1);
    if (!at_end()) refuse("an operator");
    return left;
  }

 private:
  static void append(Sum& to, const Sum& terms, double sign) {
    for (const Product& term : terms) to.emplace_back(term).number *= sign;
  }

  static Sum multiply(const Sum& left, const Sum& right) {
    constexpr std::size_t most_terms = 10'000;
    if (left.size() * right.size() > most_terms) fail<InputError>("it has too many terms");
    Sum all;
    for (const Product& a : left) {
      for (const Product& b : right) {
        if (std::min(a.total, b.total) != Product::Total::none)
          fail<InputError>("it multiplies two sums");
        Product& both = all.emplace_back(a);
        both.number *= b.number;
        both.total = std::max(a.total, b.total);
        both.bracket = std::max(a.bracket, b.bracket);
        both.factors.insert(both.factors.end(), b.factors.begin(), b.factors.end());
      }
    }
    return all;
  }

  static Sum reciprocal(Sum divisor) {
    if (divisor.size() != 1 || divisor[0].total != Product::Total::none)
      fail<InputError>("it divides by a sum");
    divisor[0].number = 1 / divisor[0].number;
    for (Product::Factor& factor : divisor[0].factors) factor.divides = !factor.divides;
    return divisor;
  }

  Sum sum() {
    constexpr int deepest = 100;
    if (++depth_ > deepest) fail<InputError>("it has too many brackets");
    Sum terms;
    for (double sign = take_sign(1); sign != 0; sign = take_sign(0)) append(terms, product(), sign);
    --depth_;
    return terms;
  }

  Sum product() {
    Sum terms = factor();
    for (bool divides = false; take('*') || (divides = take('/')); divides = false)
      terms = multiply(terms, divides ? reciprocal(factor()) : factor());
    return terms;
  }

  Sum factor() {
    if (take('(')) return bracket();
    if (take('`')) {
      const std::string name = take_while([](unsigned char letter) { return letter != '`'; });
      expect('`');
      return {{.factors = {{name}}}};
    }
    if (rest_.find_first_of("-.0123456789") == 0) {
      double number = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
      if (error != std::errc()) refuse("a number");
      rest_.remove_prefix(end - rest_.data());
      return {{.number = number}};
    }
    const std::string name = take_while([](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter > 127;
    });
    if (name.empty()) refuse("a number or a variable");
    if ((name != "sum" && name != "mean") || !take('(')) return {{.factors = {{name}}}};
    Sum terms = bracket();
    ++totals_;
    for (Product& term : terms) {
      term.bracket = totals_;
      if (term.total != Product::Total::none) fail<InputError>("it has one sum inside another");
      term.total = name == "sum" ? Product::Total::sum : Product::Total::mean;
      for (Product::Factor& each : term.factors) each.is_inside = true;
    }
    return terms;
  }

  Sum bracket() {
    Sum terms = sum();
    expect(')');
    return terms;
  }

  std::string take_while(bool (*belongs)(unsigned char)) {
    std::string text(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
    rest_.remove_prefix(text.size());
    return text;
  }

  bool at_end() {
    take_while([](unsigned char letter) { return std::isspace(letter) != 0; });
    return rest_.empty();
  }

  bool take(char mark) {
    if (at_end() || rest_[0] != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  double take_sign(double otherwise) { return take('+') ? 1 : take('-') ? -1 : otherwise; }

  void expect(char mark) {
    if (!take(mark)) refuse(fmt::format("'{}'", mark));
  }

  [[noreturn]] void refuse(const std::string& expected) const {
    fail<InputError>("expected {} {}", expected,
                     rest_.empty() ? "at its end" : fmt::format("before '{}'", rest_));
  }

  std::string_view rest_;
  int depth_ = 0, totals_ = 0;
};

}  // namespace

std::vector<Product> parse_equation(const std::string& text) {
  std::vector<Product> terms = EquationParser(text).equation();
  if (!std::ranges::all_of(terms, [](const Product& term) { return std::isfinite(term.number); }))
    fail<InputError>("it divides by 0");
  std::erase_if(terms, [](const Product& term) { return term.number == 0; });
  return terms;
}

}  // namespace glia
