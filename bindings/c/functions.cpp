// The functions of "glia/glia.h".
#include <glia/detail/per_thread.hpp>
#include <glia/job.hpp>
#include <glia/ops/creation.hpp>

#include "c/boundary.hpp"

#include <algorithm>

namespace glia::c {
namespace {

glia_status make(const char* function, glia_model** model, const std::function<Trainer()>& source) {
  return guard(function, [&] {
    *not_null(model, "model") = nullptr;
    *model = new glia_model(source());
  });
}

DType dtype_for(glia_dtype dtype) {
  constexpr DType dtypes[] = {DType::float32, DType::float64, DType::int32, DType::int64};
  constexpr glia_dtype unusable_in_fortran = -1;
  if (dtype == unusable_in_fortran)
    refuse("an array has no dtype: what glia_bind gets must be allocated and contiguous");
  if (dtype < GLIA_FLOAT32 || dtype > GLIA_INT64) {
    refuse("the dtype {} is none of GLIA_FLOAT32, GLIA_FLOAT64, GLIA_INT32 and GLIA_INT64", dtype);
  }
  return dtypes[dtype - GLIA_FLOAT32];
}

/// The list is this thread's own for the role, so that a call allocates none.
template <glia_role Role>
Predictor::Arrays& arrays_for(const glia_array* given, int count, const char* name) {
  if (count < 1) refuse("there are {} {}", count, name);
  auto& arrays = glia::detail::per_thread<Predictor::Arrays, Role>();
  arrays.clear();
  for (const glia_array& array : std::span(not_null(given, name), count)) {
    Shape& shape = arrays
                       .emplace_back(array.name != nullptr ? array.name : "", array.data, Shape(),
                                     dtype_for(array.dtype))
                       .shape;
    shape.push_back(array.samples);
    if (array.shape == nullptr || array.rank < 0) {
      shape.push_back(array.width);
      continue;
    }
    const Shape sample(std::span(array.shape, array.rank));
    if (sample.numel() != array.width) {
      refuse("an array has the width {}, but samples of shape {}", array.width, to_string(sample));
    }
    std::ranges::copy(sample, std::back_inserter(shape));
  }
  return arrays;
}

/// The trainer calls this itself, so that all ranks hear of one rank's wrong arrays.
Trainer::BatchSource batch_source(const glia_model* model, const glia_array* inputs,
                                  int input_count, const glia_array* targets, int target_count) {
  return [=] {
    return model->predictor.batch(arrays_for<GLIA_INPUT>(inputs, input_count, "inputs"),
                                  arrays_for<GLIA_TARGET>(targets, target_count, "targets"));
  };
}

const std::vector<Signature::Field>& fields_for(const glia_model& model, glia_role role) {
  if (role < GLIA_INPUT || role > GLIA_TARGET) refuse("there is no role {}", role);
  if (role == GLIA_OUTPUT) return model.predictor.outputs();
  return role == GLIA_INPUT ? model.signature->inputs : model.signature->outputs;
}

/// The type of a vector that is to hold all parameters.
TensorType parameters_type(const glia_model& model, const void* values, glia_dtype dtype,
                           std::int64_t count) {
  const std::int64_t own = model.trainer.model().parameter_count();
  if (count != own) refuse("the model has {} parameters, not {}", own, count);
  if (count > 0) not_null(values, "values");
  if (!is_floating(dtype_for(dtype))) refuse("parameters must be real numbers, not integers");
  return {{count}, dtype_for(dtype)};
}

}  // namespace
}  // namespace glia::c

using namespace glia;
using namespace glia::c;

glia_status glia_load(const char* path, glia_model** model) {
  return make(__func__, model, [&] { return Trainer(std::string(not_null(path, "path"))); });
}

glia_status glia_load_from_memory(const void* bytes, size_t size, glia_model** model) {
  return make(__func__, model, [&] {
    return Trainer::from_bytes({static_cast<const std::byte*>(not_null(bytes, "bytes")), size});
  });
}

glia_status glia_create(const char* description, glia_model** model) {
  return make(__func__, model, [&] { return make_trainer(not_null(description, "description")); });
}

void glia_free(glia_model* model) {
  guard(__func__, [&] { delete model; });
}

glia_status glia_save(const glia_model* model, const char* path) {
  return guard(__func__, model, [&] { model->trainer.save(not_null(path, "path")); });
}

glia_status glia_count_variables(const glia_model* model, glia_role role, int* count) {
  return guard(__func__, model,
               [&] { *not_null(count, "count") = fields_for(*model, role).size(); });
}

glia_status glia_describe_variable(const glia_model* model, glia_role role, int index,
                                   glia_variable* variable) {
  return guard(__func__, model, [&] {
    const std::vector<Signature::Field>& fields = fields_for(*model, role);
    if (index < 0 || index >= std::ssize(fields)) {
      refuse("there is no variable {} among {}, counting from 0", index, fields.size());
    }
    const Shape& shape = fields[index].shape;
    const bool is_dynamic = std::ranges::count(shape, Signature::dynamic) > 0;
    *not_null(variable, "variable") = {fields[index].name.c_str(), shape.begin(),
                                       static_cast<int>(shape.size()),
                                       is_dynamic ? -1 : shape.numel()};
  });
}

glia_status glia_predict(const glia_model* model, const glia_array* inputs, int input_count,
                         const glia_array* outputs, int output_count) {
  return guard(__func__, model, [&] {
    model->predictor(arrays_for<GLIA_INPUT>(inputs, input_count, "inputs"),
                     arrays_for<GLIA_OUTPUT>(outputs, output_count, "outputs"));
  });
}

glia_status glia_in_range(const glia_model* model, const glia_array* inputs, int input_count,
                          int32_t* flags, int64_t flag_count) {
  return guard(__func__, model, [&] {
    model->predictor.in_range(arrays_for<GLIA_INPUT>(inputs, input_count, "inputs"),
                              {"flags", flags, {flag_count}});
  });
}

glia_status glia_jacobian(const glia_model* model, const glia_array* inputs, int input_count,
                          const glia_array* jacobians) {
  return guard(__func__, model, [&] {
    Predictor::Array& slopes = arrays_for<GLIA_OUTPUT>(jacobians, 1, "jacobians")[0];
    slopes.name = "jacobians";
    model->predictor.jacobian(arrays_for<GLIA_INPUT>(inputs, input_count, "inputs"), slopes);
  });
}

glia_status glia_fit_normalization(glia_model* model, const glia_array* inputs, int input_count,
                                   const glia_array* targets, int target_count) {
  return guard(__func__, model, [&] {
    model->trainer.fit_signature(batch_source(model, inputs, input_count, targets, target_count));
  });
}

glia_status glia_train_step(glia_model* model, const glia_array* inputs, int input_count,
                            const glia_array* targets, int target_count, double* loss) {
  return guard(__func__, model, [&] {
    const StepResult result =
        model->trainer.step(batch_source(model, inputs, input_count, targets, target_count));
    if (loss != nullptr) *loss = result.loss;
  });
}

glia_status glia_count_parameters(const glia_model* model, int64_t* count) {
  return guard(__func__, model,
               [&] { *not_null(count, "count") = model->trainer.model().parameter_count(); });
}

glia_status glia_get_parameters(const glia_model* model, void* values, glia_dtype dtype,
                                int64_t count) {
  return guard(__func__, model, [&] {
    const TensorType type = parameters_type(*model, values, dtype, count);
    const Tensor flat = model->trainer.model().flat_parameters().to(type.dtype);
    std::ranges::copy(flat.read<std::byte>(), static_cast<std::byte*>(values));
  });
}

glia_status glia_set_parameters(glia_model* model, const void* values, glia_dtype dtype,
                                int64_t count) {
  return guard(__func__, model, [&] {
    model->trainer.set_parameters(wrap(values, parameters_type(*model, values, dtype, count), {1}));
  });
}

glia_status glia_set_thread_count(int threads) {
  return guard(__func__, [&] { set_thread_count(threads); });
}
