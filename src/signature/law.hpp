#pragma once

#include "signature/equation.hpp"
#include "signature/fields.hpp"

#include <map>

namespace glia {

/// What a batch calls an input that the outputs are tied to. Of a history it has the latest time.
std::string given_key(const std::string& input);
/// That input without its history. Throws if the signature has no such input.
Field given_field(const Signature& signature, const std::string& input);

/// An equation among a signature's fields that is linear in the outputs. It holds once for each
/// sample, or without a sum at each position. Its functions work in float64 and in the fields' own
/// units, on a tensor for each output and on the inputs under their `given_key`.
class Law {
 public:
  using Tensors = std::vector<Tensor>;
  /// By the position of an output, and in its shape.
  using Slopes = std::map<std::size_t, Tensor>;

  /// Keeps references. Throws unless the equation fits the fields.
  Law(const Signature::Law& described, const Signature& signature);

  /// The left side less the right. With `skips_gaps`, a sum leaves out what is missing.
  Tensor residual(const Tensors& values, const TensorMap& given, bool skips_gaps) const;
  /// What the residual adds up.
  Tensors terms(const Tensors& values, const TensorMap& given, bool skips_gaps) const;
  std::size_t term_count() const { return terms_.size(); }
  const Names& variables_of(std::size_t term) const { return terms_[term].names; }
  /// The sum of the squares of all that the residual adds up.
  Tensor squared_size(const Tensors& values, const TensorMap& given) const;
  /// The derivatives of the residual, which are 0 where a value is missing.
  Slopes slopes(const Tensors& values, const TensorMap& given) const;

  /// Adds up values in the shape of an output, to the shape of the residual. And the way back.
  Tensor total(const Tensor& values) const;
  Tensor over(const Tensor& totals, const Tensor& output) const;

  /// For inputs with which it cannot hold.
  std::string complaint() const;

  const Signature::Law& law;
  /// In rising order.
  std::vector<std::size_t> outputs;
  Names inputs;
  bool is_pointwise = true;

 private:
  struct Factor {
    std::string key;
    bool divides;
    /// As `on_grid` takes them.
    Axes places;
  };
  struct Term {
    double number;
    Product::Total total;
    std::optional<std::size_t> output = {};
    std::vector<Factor> factors = {};
    Names names = {};
  };

  void add_term(const Product& product, const Signature& signature, std::optional<Field>& frame);
  /// Without the output, and with all of it. Both broadcast over the term's elements.
  Tensor coefficient(const Term& term, const Tensors& values, const TensorMap& given) const;
  static Tensor elements(const Term& term, const Tensor& coefficient, const Tensors& values);

  std::vector<Term> terms_;
};

}  // namespace glia
