// The functions of "glia/glia.h".
#include "c/boundary.hpp"
#include "c/handle.hpp"
#include "io/formats.hpp"
#include "job/job_file.hpp"
#include "train/trained_model.hpp"

#include <glia/ops.hpp>

#include <algorithm>

namespace glia::c {
namespace {

template <class Action>
glia_status reading(const char* function, const glia_model* model, const Action& action) {
  return guard(function, [&] {
    const auto lock = not_null(model, "model")->lock_for_reading();
    action();
  });
}

template <class Action>
glia_status changing(const char* function, glia_model* model, const Action& action) {
  return guard(function, [&] {
    const auto lock = not_null(model, "model")->lock_for_changing();
    action();
  });
}

glia_status making(const char* function, glia_model** model,
                   const std::function<glia_model*()>& make) {
  return guard(function, [&] {
    *not_null(model, "model") = nullptr;
    *model = make();
  });
}

glia_model* model_in(io::Source&& source) {
  return new glia_model(io::read_checked_archive(source), source.name());
}

void require_all_parameters(const glia_model& model, const void* values, std::int64_t count) {
  if (const std::int64_t own = model.module().parameter_count(); count != own) {
    fail<InputError>("the model has {} parameters, not {}", own, count);
  }
  if (count > 0) not_null(values, "values");
}

}  // namespace
}  // namespace glia::c

using namespace glia;
using namespace glia::c;

glia_status glia_load(const char* path, glia_model** model) {
  return making(__func__, model, [&] { return model_in(io::InputFile(not_null(path, "path"))); });
}

glia_status glia_load_from_memory(const void* bytes, size_t size, glia_model** model) {
  return making(__func__, model, [&] {
    return model_in(
        io::MemorySource("the bytes", {static_cast<const char*>(not_null(bytes, "bytes")), size}));
  });
}

glia_status glia_create(const char* description, glia_model** model) {
  return making(__func__, model, [&] {
    return new glia_model(job::prepare_for_arrays(
        job::parse_job(not_null(description, "description"), "description")));
  });
}

void glia_free(glia_model* model) { delete model; }

glia_status glia_save(const glia_model* model, const char* path) {
  return reading(__func__, model, [&] { model->save(not_null(path, "path")); });
}

glia_status glia_count_variables(const glia_model* model, glia_role role, int* count) {
  return reading(__func__, model,
                 [&] { *not_null(count, "count") = model->side(role).variables.size(); });
}

glia_status glia_describe_variable(const glia_model* model, glia_role role, int index,
                                   glia_variable* variable) {
  return reading(__func__, model, [&] {
    const std::vector<Variable>& all = model->side(role).variables;
    if (index < 0 || index >= std::ssize(all)) {
      fail<InputError>("there is no variable {} among {}, counting from 0", index, all.size());
    }
    const Shape& shape = all[index].shape;
    *not_null(variable, "variable") = {all[index].name.c_str(), shape.begin(),
                                       static_cast<int>(shape.size()),
                                       std::ranges::count(shape, -1) > 0 ? -1 : shape.numel()};
  });
}

glia_status glia_predict(const glia_model* model, const glia_array* inputs, int input_count,
                         const glia_array* outputs, int output_count) {
  return reading(__func__, model, [&] {
    model->predict(checked_arrays(inputs, input_count, "inputs"),
                   checked_arrays(outputs, output_count, "outputs"));
  });
}

glia_status glia_in_range(const glia_model* model, const glia_array* inputs, int input_count,
                          int32_t* flags, int64_t flag_count) {
  return reading(__func__, model, [&] {
    model->by_samples().inference().flag_in_range(checked_arrays(inputs, input_count, "inputs"),
                                                  flags, flag_count);
  });
}

glia_status glia_jacobian(const glia_model* model, const glia_array* inputs, int input_count,
                          const glia_array* jacobians) {
  return reading(__func__, model, [&] {
    model->by_samples().inference().differentiate(checked_arrays(inputs, input_count, "inputs"),
                                                  checked_arrays(jacobians, 1, "jacobians")[0]);
  });
}

glia_status glia_fit_normalization(glia_model* model, const glia_array* inputs, int input_count,
                                   const glia_array* targets, int target_count) {
  return changing(__func__, model, [&] {
    model->by_samples().fit_normalization({inputs, input_count, targets, target_count});
  });
}

glia_status glia_train_step(glia_model* model, const glia_array* inputs, int input_count,
                            const glia_array* targets, int target_count, double* loss) {
  return changing(__func__, model, [&] {
    const double mean = model->by_samples().take_step({inputs, input_count, targets, target_count});
    if (loss != nullptr) *loss = mean;
  });
}

glia_status glia_count_parameters(const glia_model* model, int64_t* count) {
  return reading(__func__, model,
                 [&] { *not_null(count, "count") = model->module().parameter_count(); });
}

glia_status glia_get_parameters(const glia_model* model, void* values, glia_dtype dtype,
                                int64_t count) {
  return reading(__func__, model, [&] {
    require_all_parameters(*model, values, count);
    const Tensor flat = model->module().flat_parameters().to(real_dtype_for(dtype, "parameters"));
    std::ranges::copy(flat.read<std::byte>(), static_cast<std::byte*>(values));
  });
}

glia_status glia_set_parameters(glia_model* model, const void* values, glia_dtype dtype,
                                int64_t count) {
  return changing(__func__, model, [&] {
    require_all_parameters(*model, values, count);
    const nn::Module& module = model->module();
    module.set_flat_parameters(wrap(values, {{count}, real_dtype_for(dtype, "parameters")}, {1})
                                   .to(dtype_of_weights(module)));
  });
}

glia_status glia_set_thread_count(int threads) {
  return guard(__func__, [&] { set_thread_count(threads); });
}
