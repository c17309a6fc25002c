// Glia's own operations, as "glia.sum". The attribute "arguments" lists what the operation gets. In
// it, {"in": 0} is the node's first input, {"body": "0"} a function, and {"dtype": "int64"} a
// dtype.
#include "onnx/interpreter.hpp"

namespace glia::onnx {
namespace {

using dispatch::Argument;
using dispatch::Arguments;

constexpr std::string_view native_prefix = "glia.";

const dispatch::Operation* operation_named(std::string_view name) {
  return name.starts_with(native_prefix) ? dispatch::find(name.substr(native_prefix.size()))
                                         : nullptr;
}

/// A body with copies of the values that it reads, for an operation that calls it after the run.
class KeptBody {
 public:
  KeptBody(const Graph& body, const Scope& scope) : body_(body), scope_(scope.inner()) {
    scope_.outer = nullptr;
    scope_.observer = {};
    for (const std::string_view name : names_read_by(body_)) {
      if (const Value* value = scope.find(name)) scope_.values[name] = *value;
    }
  }
  KeptBody(const KeptBody&) = delete;

  Tensors operator()(const Tensors& x) const {
    return tensors_of(run(body_, {x.begin(), x.end()}, scope_.inner()));
  }

 private:
  Graph body_;
  /// Its names are those in `body_`.
  Scope scope_;
};

Argument argument_from(const Config& given, const Call& call) {
  switch (given.kind()) {
    case Config::Kind::null:
      return {};
    case Config::Kind::boolean:
      return given.as<bool>();
    case Config::Kind::integer:
      return given.as<Integer>();
    case Config::Kind::real:
      return given.as<double>();
    case Config::Kind::text:
      return given.as<std::string>();
    case Config::Kind::list: {
      Arguments items;
      items.reserve(given.items().size());
      for (const Config& item : given.items()) items.push_back(argument_from(item, call));
      return items;
    }
    case Config::Kind::table:
      break;
  }
  if (const Config* dtype = given.find("dtype"))
    return std::string(to_string(call.scope.in_use(parse_dtype(dtype->as<std::string>()))));
  if (const Config* name = given.find("body")) {
    const Graph& body = call.body(name->as<std::string>().c_str());
    if (operation_named(call.node.op)->keeps_functions) {
      const auto kept = std::make_shared<const KeptBody>(body, call.scope);
      return TensorFunction([kept](const Tensors& x) { return (*kept)(x); });
    }
    return TensorFunction([&body, &call](const Tensors& x) {
      return tensors_of(run(body, {x.begin(), x.end()}, call.scope.inner()));
    });
  }
  const auto place = given.get<std::size_t>("in");
  if (place >= call.inputs.size()) fail("{} has no input number {}", call.node.op, place + 1);
  return call.has(place) ? call[place].to(call.scope.device) : call.inputs[place].native;
}

void add_results(const Argument& result, Values& values) {
  if (const auto* items = result.get_if<Arguments>()) {
    for (const Argument& item : *items) add_results(item, values);
  } else if (const auto* tensor = result.get_if<Tensor>()) {
    values.emplace_back(*tensor);
  } else if (result.index() != 0) {
    values.emplace_back().native = result;
  }
}

Values call_native(const Call& call) {
  Arguments arguments;
  const std::vector<Config>& listed = call.node.attributes["arguments"].items();
  arguments.reserve(listed.size());
  for (const Config& given : listed) arguments.push_back(argument_from(given, call));
  Values results;
  add_results(operation_named(call.node.op)->call(arguments), results);
  if (results.size() != call.node.outputs.size()) {
    fail("{} gives {} results for inputs of these sizes, and gave {} when it was recorded",
         call.node.op, results.size(), call.node.outputs.size());
  }
  return results;
}

}  // namespace

const Operator* native_operator(std::string_view name) {
  static const Operator any{native_prefix, "arguments", call_native};
  return operation_named(name) != nullptr && name != "glia.host_call" ? &any : nullptr;
}

}  // namespace glia::onnx
