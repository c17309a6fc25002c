// Runs a user's `ElementwiseOperator`: its device form, or else its loops on the host.
#include "core/fail.hpp"
#include "cuda/primitives.hpp"
#include "ir/custom.hpp"

#include <fmt/format.h>

namespace glia::cuda {
namespace {

std::unique_ptr<Kernel> prepare_user(const KernelSpec& spec, const char* function) {
  const ElementwiseOperator& user = *spec.head.attributes.as<ir::UserOperator>().instance;
  const std::string source = user.device_source();
  if (source.empty()) return on_host(spec);
  return steps_for(spec, [&](Steps& steps, const Operands& at) {
    std::vector<Array> arrays = at.inputs;
    arrays.insert(arrays.end(), at.outputs.begin(), at.outputs.end());
    std::string members, before, arguments, after;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const DType dtype = arrays[i].dtype;
      const std::string_view type = type_name(dtype == DType::bfloat16 ? DType::float32 : dtype);
      const bool is_input = i < at.inputs.size();
      members += fmt::format("  {}* m{};\n", type_name(dtype), i);
      before += is_input ? fmt::format("    const {0} v{1} = convert<{0}>(m{1}[i]);\n", type, i)
                         : fmt::format("    {} v{} = 0;\n", type, i);
      arguments += fmt::format(", v{}", i);
      if (!is_input) after += fmt::format("    store(m{0}[i], v{0});\n", i);
    }
    std::vector<double> settings = user.settings();
    if (settings.empty()) settings = {0};
    Object call("Call",
                fmt::format(R"(#include "elements.cuh"
namespace user {{
#line 1 "device_source"
{}
}}
namespace glia::device {{
struct Call {{
  double settings[{}];
{}  __device__ void operator()(Index i) const {{
{}    user::{}(settings{});
{}  }}
}};
}}
)",
                            source, settings.size(), members, before, function, arguments, after));
    for (const double setting : settings) call.add(setting);
    for (const Array& array : arrays) call.add(array);
    try {
      steps.for_each(arrays[0].shape().numel(), call);
    } catch (const Error& error) {
      fail("{}: {}", user.name(), error.what());
    }
  });
}

}  // namespace

std::unique_ptr<Kernel> prepare_user_forward(const KernelSpec& spec) {
  return prepare_user(spec, "forward");
}
std::unique_ptr<Kernel> prepare_user_backward(const KernelSpec& spec) {
  return prepare_user(spec, "backward");
}

}  // namespace glia::cuda
