// Writes fused elementwise work as source.
#include "cuda/primitives.hpp"

#include <fmt/ranges.h>

namespace glia::cuda {
namespace {

#define GLIA_ARITY(name, arity, ...) arity,
constexpr int arities[] = {GLIA_ELEMENTWISE_PRIMITIVES(GLIA_ARITY)};
#undef GLIA_ARITY

}  // namespace

/// All loads precede all stores, since a store may overwrite one.
Object program_of(const ir::Program& program, const Operands& operands, const Object* product) {
  std::vector<Object> members;
  std::string declarations, body;
  const auto member = [&](Object object) {
    declarations += fmt::format("  {} m{};\n", object.type(), members.size());
    members.push_back(std::move(object));
    return fmt::format("m{}(i)", members.size() - 1);
  };
  int slots = 0;
  const auto define = [&](const std::string& value) {
    body += fmt::format("    const V v{} = {};\n", slots++, value);
  };
  for (const Array& load : operands.loads) define("convert<V>(" + member(operand(load)) + ")");
  if (product != nullptr) define(member(*product));
  for (const auto& [op, arguments] : program.code) {
    const auto used = std::span(arguments).first(arities[static_cast<int>(op)]);
    define(fmt::format("apply_{}(v{})", ir::primitive(op).name, fmt::join(used, ", v")));
  }
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    body += fmt::format("    store({}, v{});\n", member(operand(operands.stores[i])),
                        program.stores[i].slot);
  }
  Object result("Program", fmt::format(R"(#include "formulas.cuh"
namespace glia::device {{
struct Program {{
  using V = {};
{}  __device__ V operator()(Index i) const {{
{}    return v{};
  }}
}};
}}
)",
                                       type_name(program.dtype), declarations, body,
                                       program.reduced.empty() ? 0 : program.reduced[0].slot));
  for (const Object& each : members) result.add(each);
  return result;
}

}  // namespace glia::cuda
