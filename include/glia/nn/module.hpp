#pragma once

#include <glia/cell.hpp>
#include <glia/compile.hpp>
#include <glia/config.hpp>
#include <glia/context.hpp>
#include <glia/signature.hpp>
#include <glia/tensor_map.hpp>

#include <atomic>
#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::detail {
struct SignatureSlot;
}

namespace glia::nn {

class Module;

template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// Collects a module's parameters, buffers and children. Undefined ones are left out.
class Members {
 public:
  void add(std::string name, Parameter& parameter);
  void add(std::string name, Buffer& buffer);
  void add(std::string name, Module& child);
  /// As "name.0", "name.1" and so on.
  template <class T>
  void add(const std::string& name, std::vector<T>& list) {
    for (std::size_t i = 0; i < list.size(); ++i) add(name + '.' + std::to_string(i), list[i]);
  }

 private:
  friend class Module;
  Named<Parameter*> parameters_;
  Named<Buffer*> buffers_;
  Named<Module*> children_;
};

/// The values of a module's parameters and buffers.
struct State {
  /// Each cell once, under its first name.
  TensorMap tensors;
  /// Each further name of a cell, with its first name.
  Named<std::string> ties = {};
  /// Those of the module and its descendants, by path, since the weights mean nothing without them.
  Named<std::shared_ptr<const Signature>> signatures = {};
};

struct MemoryStats {
  struct Bytes {
    std::int64_t parameters = 0;
    std::int64_t buffers = 0;
    /// Those of the trainable parameters, in training mode.
    std::int64_t gradients = 0;
    /// Intermediate values, scratch and outputs; known only to `build`.
    std::int64_t workspace = 0;

    std::int64_t total() const { return parameters + buffers + gradients + workspace; }
  };
  Bytes host;
  Bytes device;
};

struct Flops {
  double forward = 0;
  /// What the gradients of the inputs and the trainable parameters add.
  double backward = 0;
};

struct Gradients {
  /// Undefined for an input that is not floating-point.
  std::vector<Tensor> inputs;
  /// In the order of `Module::parameters`.
  std::vector<Tensor> parameters;
};

/// A forward pass that can be run backward, with the same dropout masks.
struct Recording {
  std::vector<Tensor> inputs;
  std::vector<Parameter> parameters;
  std::vector<Tensor> outputs;

  Gradients backward(const std::vector<Tensor>& output_gradients) const;
};

enum class Mode : std::uint8_t { inference, training };

/// A module's passes, planned for one set of input types.
struct Build {
  /// The compiled form of `Module::call`.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)> forward;
  /// The compiled form of `Module::backward`; empty in a build for inference. It throws if the
  /// weights have changed since `forward` ran on these inputs.
  std::function<Gradients(const std::vector<Tensor>& inputs,
                          const std::vector<Tensor>& output_gradients)>
      backward;
  std::vector<TensorType> outputs;
  /// The kernels of `backward` if there is one, and else those of `forward`.
  PlanReport plan;
  MemoryStats memory;
};

/// What a module says of itself, so that data can be laid out for it.
struct Traits {
  struct Input {
    /// Otherwise they follow the batch axis, as in [batch, channels, height, width].
    bool has_channels_last = false;
    /// With the batch axis. 0 if it takes several.
    std::int64_t rank = 0;
    /// The size of the last axis, if a sample needs no other. Or 0.
    std::int64_t width = 0;
    bool takes_indices = false;
    /// How many it knows, or 0.
    std::int64_t index_count = 0;
  };
  /// One for each input, or none if it does not say.
  std::vector<Input> inputs;
  /// Whether it leaves that to the layer after it, as dropout does.
  bool passes_inputs_on = false;
  /// Whether it cannot train on a single sample.
  bool needs_several_samples = false;
  /// If not 0, it keeps its samples apart, and is at its best on so many at a time.
  std::int64_t batch_size = 0;
  /// The names, dtypes and shapes of its inputs and outputs, if they came with it.
  Signature declared = {};
};

/// While it lives, modules that this thread makes get no random weights, and so take next to no
/// memory. They can be traced and converted. `load` or `Module::materialize` completes them.
class Deferred {
 public:
  Deferred();
  ~Deferred();
  Deferred(const Deferred&) = delete;
  Deferred& operator=(const Deferred&) = delete;

 private:
  bool is_outermost_;
};

/// A layer or a whole model. Copies share members, mode and context, and a `Module` can hold a copy
/// of a module of any class. Derive a class of your own from `Layer`.
class Module {
 public:
  /// An undefined module, which stands for an absent child.
  Module() = default;
  Module(const Module& other);
  Module& operator=(const Module& other);
  virtual ~Module() = default;

  bool defined() const { return shared_ != nullptr; }
  /// The name in the registry, such as "linear".
  std::string type() const;
  /// Empty unless given by `named`. A container then uses it in place of the child's position.
  const std::string& name() const { return name_; }
  [[nodiscard]] Module named(std::string name) const;
  /// The type, name, options, signature and given children: all that `make_module` needs.
  Config config() const;
  /// Whether its class is exactly `T`.
  template <class T>
  bool is() const {
    const Module& derived = self();
    return typeid(derived) == typeid(T);
  }
  /// This module as its own class. Throws if it has another.
  template <class T>
  T as() const {
    const T* typed = dynamic_cast<const T*>(&self());
    if (typed == nullptr) refuse("it is not of the class that was asked for");
    T copy = *typed;
    static_cast<Module&>(copy).signature_ = signature_;
    return copy;
  }
  Traits traits() const;

  /// A copy that shares the weights, and takes and gives these fields in their own units. Its calls
  /// take a tensor for each input field or port, and give one for each output port.
  [[nodiscard]] Module with_signature(Signature signature) const;
  /// The network alone, which works on normalised values.
  [[nodiscard]] Module without_signature() const;
  /// Null if it has none. Fitting and training replace it, for all copies.
  std::shared_ptr<const Signature> signature() const;
  /// Not part of the API.
  detail::SignatureSlot* signature_slot() const { return signature_.get(); }
  struct Shared;
  struct Walk;

  /// Runs a module that has one output.
  template <std::convertible_to<Tensor>... More>
  Tensor operator()(const Tensor& input, const More&... more) const {
    return only_output(call({input, more...}));
  }
  /// Runs a module that has any number of inputs and outputs.
  std::vector<Tensor> call(const std::vector<Tensor>& inputs) const;
  /// The pass starts at the inputs: gradients do not follow any history that they have.
  Recording record(const std::vector<Tensor>& inputs) const;
  /// The gradients of the latest call with these inputs and weights, or else of a new one.
  Gradients backward(const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& output_gradients) const;

  // These cover all descendants, under paths such as "2.0.weight". A tied cell appears once.
  std::vector<Parameter> parameters() const;
  Named<Parameter> named_parameters() const;
  Named<Buffer> named_buffers() const;
  /// This module under "", and then its descendants.
  Named<Module> named_modules() const;
  /// The direct children only.
  Named<Module> children() const;
  Parameter parameter(std::string_view path) const;
  Buffer buffer(std::string_view path) const;
  Module child(std::string_view path) const;
  /// The number of elements in all parameters.
  std::int64_t parameter_count() const;
  Tensor flat_parameters() const;
  void set_flat_parameters(const Tensor& flat) const;

  State state() const;
  /// Assigns every cell, converting between floating-point dtypes. If any name is missing, extra or
  /// misshapen, it throws an `InputError` that lists them all, and changes nothing. It also adopts
  /// the signatures, and refuses one of other fields, or one that normalises where there is none.
  void load_state(const State& state) const;
  /// Draws the weights that `Deferred` left out. They are the ones that it would have got without.
  void materialize() const;
  /// Makes the cell at `path` the same as the one at `source`.
  void tie(std::string_view path, std::string_view source);
  /// A copy that shares nothing with this one. Ties within it are kept.
  [[nodiscard]] Module clone() const;

  /// For the cells whose path matches, where `*` stands for any text. None is an error.
  void freeze(std::string_view pattern = "*") const;
  void unfreeze(std::string_view pattern = "*") const;
  /// Whether all its own parameters are frozen, or, if it has none, its buffers.
  bool frozen() const;

  /// A new module is in training mode.
  bool training() const;
  void train(bool training = true) const;
  void eval() const { train(false); }

  const Context& context() const;
  /// Moves the cells to the context's device, and runs later calls in it. A compiled function runs
  /// on its caller's threads, whatever modules it holds.
  void set_context(const Context& context) const;
  Device device() const { return context().device; }
  void synchronize() const { context().synchronize(); }
  void to(Device device) const;
  /// Converts the floating-point cells. Do so before making an optimizer.
  void to(DType dtype) const;

  // These trace the module and run nothing.
  std::vector<TensorType> output_types(const std::vector<TensorType>& inputs) const;
  Flops flops(const std::vector<TensorType>& inputs) const;
  /// Puts the module in that mode, and plans its passes ahead of the first call.
  Build build(const std::vector<TensorType>& inputs, Mode mode) const;
  MemoryStats memory() const;
  /// A table with a row per module: its path, type, options and parameter count.
  std::string summary() const;

 protected:
  /// Override this for one input and one output, and `forward_many` otherwise. An override of these
  /// five may call that of the class that it extends.
  virtual Tensor forward(const Tensor& input) const;
  virtual std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const;
  /// Lists every data member that is a parameter, a buffer or a child. Using another is an error.
  virtual void members(Members& /*members*/) {}
  /// Adds to the constructor's config what it does not hold, such as children added later.
  virtual void describe(Config& /*config*/) const {}
  /// States what the module knows of its inputs.
  virtual void declare(Traits& /*traits*/) const {}

  /// Called when `build` reaches this module, with the inputs that it gets there.
  virtual void on_build(const std::vector<TensorType>& /*inputs*/, Mode /*mode*/) const {}
  virtual void on_context_change(const Context& /*context*/) const {}
  virtual void on_mode_change(bool /*training*/) const {}

  /// Runs a further way into the module as `call` runs `forward`: in the module's context, and
  /// with its path added to any error.
  void enter(const std::vector<Tensor>& inputs, const std::function<void()>& action) const;
  void require_inputs(const std::vector<Tensor>& inputs, std::size_t least, std::size_t most) const;
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  friend class LayerBase;
  template <class Derived, class Base>
  friend class Layer;

  /// What the classes down to the most derived one have done to `forward` and `forward_many`.
  struct ForwardOverrides {
    int classes = 0;
    bool has_many = false;
    /// Whether the last of them overrides `forward` alone.
    bool is_single = false;
  };

  explicit Module(Config config);
  /// A copy of the most derived object, or the one that this handle holds.
  virtual std::shared_ptr<Module> body() const { return body_; }
  virtual ForwardOverrides forward_overrides() const { return {}; }
  virtual std::size_t object_size() const { return sizeof(Module); }
  const Module& self() const { return body_ ? *body_ : *this; }
  Tensor only_output(std::vector<Tensor> outputs) const;
  void unshare();

  std::shared_ptr<Shared> shared_;
  /// Set when a derived object was copied into a plain `Module`: the calls go there.
  std::shared_ptr<Module> body_;
  std::string name_;
  std::shared_ptr<detail::SignatureSlot> signature_;
  /// Whether a compiled function has used this very handle.
  mutable std::atomic<bool> was_traced_ = false;
};

std::ostream& operator<<(std::ostream& out, const Module& module);

/// The part of `Layer` that does not depend on the derived class.
class LayerBase : public Module {
 public:
  ~LayerBase() override;

 protected:
  /// The config is the type's name, or a table of "type" and the options.
  explicit LayerBase(Config config) : Module(std::move(config)) {}
  // Module's own copying would make a second copy of the derived object.
  LayerBase(const LayerBase& other);
  LayerBase& operator=(const LayerBase& other);

  /// Throws if copying this object as a `named` would cut off a class that derives from it.
  void require_class(const std::type_info& named) const;
  /// If this is a child of a module, calls `assign` on the same child of that module's copies.
  void assign_twins(const Module& other, const std::function<void(Module&)>& assign) const;
};

/// The base of every module class. To extend another such class, give it as `Base`.
///
///     struct Gate : nn::Layer<Gate> {
///       explicit Gate(int width) : Layer("gate"), mix(width, width) {}
///
///       Tensor forward(const Tensor& x) const override { return x * sigmoid(mix(x)); }
///
///       void members(nn::Members& members) override { members.add("mix", mix); }
///
///       nn::Linear mix;
///     };
template <class Derived, class Base = LayerBase>
class Layer : public Base {
 public:
  Layer() = default;
  Layer(const Layer&) = default;
  ~Layer() override = default;
  Layer& operator=(const Layer& other) {
    if (this == &other) return *this;
    if (typeid(*this) == typeid(Derived)) {
      this->assign_twins(other, [&](Module& twin) {
        static_cast<Derived&>(twin) = static_cast<const Derived&>(other);
      });
    }
    Base::operator=(other);
    return *this;
  }

  [[nodiscard]] Derived clone() const {
    Derived copy = whole();
    static_cast<Module&>(copy).unshare();
    return copy;
  }

 protected:
  using Base::Base;

 private:
  template <class, class>
  friend class Layer;

  Module::ForwardOverrides forward_overrides() const override {
    // An override has another type than what it hides, unless it is out of reach altogether.
    const bool keeps_single = requires {
      requires std::same_as<decltype(&Derived::forward), decltype(&Layer::forward)>;
    };
    const bool keeps_many = requires {
      requires std::same_as<decltype(&Derived::forward_many), decltype(&Layer::forward_many)>;
    };
    const Module::ForwardOverrides base = Base::forward_overrides();
    if (keeps_single && keeps_many) return base;
    return {base.classes + 1, base.has_many || !keeps_many, keeps_many};
  }

  std::size_t object_size() const override { return sizeof(Derived); }
  const Derived& whole() const {
    this->require_class(typeid(Derived));
    return static_cast<const Derived&>(*this);
  }
  std::shared_ptr<Module> body() const override { return std::make_shared<Derived>(whole()); }
};

}  // namespace glia::nn

#pragma GCC visibility pop
