#pragma once

#include <glia/nn/module.hpp>

#include <initializer_list>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::nn {

/// A module whose children are a list, named by position unless they have names. The classes
/// below differ only in how values flow through the list.
class Container : public Layer<Container> {
 public:
  /// Also for all copies of this container.
  void add(const Module& layer);
  std::size_t size() const { return list().size(); }
  /// A negative position counts from the end.
  const Module& operator[](std::int64_t position) const;
  auto begin() const { return list().begin(); }
  auto end() const { return list().end(); }

 protected:
  using Flow = std::function<std::vector<Tensor>(const Container&, const std::vector<Tensor>&)>;
  Container(Config config, const std::vector<Module>& layers, Flow flow);

  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;
  void describe(Config& config) const override;

 private:
  const std::vector<Module>& list() const;

  std::vector<Module> layers_;
  Flow flow_;
};

/// Passes all outputs of each layer to the next. `Sequential({inner})` nests one Sequential in
/// another; without the parentheses, Clang 14 calls the copy constructor.
struct Sequential : Layer<Sequential, Container> {
  Sequential(std::initializer_list<Module> layers) : Sequential(std::vector(layers)) {}
  explicit Sequential(const std::vector<Module>& layers = {});
};

/// Linear layers of these widths, with a clone of `activation` between them.
Sequential mlp(const Shape& widths, const Module& activation);

/// `x + scale * f(x)`, where `f` is the layers in turn. With no layers, `a + scale * b`.
struct Residual : Layer<Residual, Container> {
  explicit Residual(double scale = 1);
  explicit Residual(const Module& layer, double scale = 1);
  explicit Residual(const std::vector<Module>& layers, double scale = 1);
  Residual(std::initializer_list<Module> layers, double scale = 1)
      : Residual(std::vector(layers), scale) {}
};

/// A `Sequential` that keeps only its inputs for the backward pass, and computes the rest again.
struct Recompute : Layer<Recompute, Container> {
  Recompute(std::initializer_list<Module> layers) : Recompute(std::vector(layers)) {}
  explicit Recompute(const std::vector<Module>& layers);
};

/// Gives all inputs to every branch, and returns all their outputs.
struct Branches : Layer<Branches, Container> {
  Branches(std::initializer_list<Module> branches) : Branches(std::vector(branches)) {}
  explicit Branches(const std::vector<Module>& branches);
};

/// Gives input `i` to branch `i`, and returns all their outputs.
struct Parallel : Layer<Parallel, Container> {
  Parallel(std::initializer_list<Module> branches) : Parallel(std::vector(branches)) {}
  explicit Parallel(const std::vector<Module>& branches);

 protected:
  void declare(Traits& traits) const override;
};

}  // namespace glia::nn

#pragma GCC visibility pop
