// The functions of "glia/glia.h".
#include <glia/detail/per_thread.hpp>
#include <glia/job.hpp>
#include <glia/ops/creation.hpp>

#include "c/boundary.hpp"

#include <fmt/ranges.h>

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
  if (dtype < GLIA_FLOAT32 || dtype > GLIA_INT64) {
    refuse("the dtype {} is none of GLIA_FLOAT32, GLIA_FLOAT64, GLIA_INT32 and GLIA_INT64", dtype);
  }
  return dtypes[dtype - GLIA_FLOAT32];
}

/// The Fortran module leaves it to C to refuse an array, so that all ranks hear of it. It puts one
/// of these faults, counted down from -1, in place of the dtype.
constexpr const char* fortran_faults[] = {
    "is not allocated, or not contiguous along its first axis",
    "has no such axis as its `sample_axis`",
    "is not contiguous, so glia_bind needs its `sample_axis`",
    "needs a `sample_axis`, since another array of this call does not have its samples last"};

Predictor::Array array_for(const glia_array& array) {
  const std::string_view name = array.name != nullptr ? array.name : "";
  if (array.dtype < 0 && array.dtype >= -std::ssize(fortran_faults)) {
    refuse("{} {}", name.empty() ? "an array" : fmt::format("the array '{}'", name),
           fortran_faults[-array.dtype - 1]);
  }
  const bool has_strides = array.dtype > GLIA_STRIDED;
  Predictor::Array result(name, array.data, {array.samples},
                          dtype_for(array.dtype - (has_strides ? GLIA_STRIDED : 0)));
  if (array.shape == nullptr || array.rank < 0) {
    if (has_strides) refuse("an array with GLIA_STRIDED needs its shape and rank");
    result.shape.push_back(array.width);
    return result;
  }
  const Shape sample(std::span(array.shape, array.rank));
  if (sample.numel() != array.width) {
    refuse("an array has the width {}, but samples of shape {}", array.width, to_string(sample));
  }
  std::ranges::copy(sample, std::back_inserter(result.shape));
  if (has_strides) result.strides = Shape(std::span(array.shape + array.rank, array.rank + 1));
  return result;
}

/// The lists of arrays that one call may have.
enum class List : std::uint8_t { inputs, outputs, directions, derivatives };

/// The list is this thread's own, so that a call allocates none.
template <List Which>
Predictor::Arrays& arrays_for(const glia_array* given, int count, const char* name, int least = 1) {
  if (count < least) refuse("there are {} {}", count, name);
  auto& arrays = glia::detail::per_thread<Predictor::Arrays, Which>();
  arrays.clear();
  for (int i = 0; i < count; ++i) arrays.push_back(array_for(not_null(given, name)[i]));
  return arrays;
}

/// The trainer calls this itself, so that all ranks hear of one rank's wrong arrays.
Trainer::BatchSource batch_source(const glia_model* model, const glia_array* inputs,
                                  int input_count, const glia_array* targets, int target_count) {
  return [=] {
    return model->predictor.batch(arrays_for<List::inputs>(inputs, input_count, "inputs"),
                                  arrays_for<List::outputs>(targets, target_count, "targets"));
  };
}

const std::vector<Signature::Field>& fields_for(const glia_model& model, glia_role role) {
  if (role < GLIA_INPUT || role > GLIA_TARGET) refuse("there is no role {}", role);
  if (role == GLIA_OUTPUT) return model.predictor.outputs();
  return role == GLIA_INPUT ? model.signature->inputs : model.predictor.targets();
}

const std::vector<std::string>& classes_of(const glia_model& model, glia_role role,
                                           const char* variable) {
  const std::string_view name = not_null(variable, "variable");
  std::vector<std::string_view> names;
  for (const Signature::Field& field : fields_for(model, role)) {
    if (field.name == name) return field.classes;
    names.push_back(field.name);
  }
  refuse("there is no variable '{}' among '{}'", name, fmt::join(names, "', '"));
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

glia_status glia_count_classes(const glia_model* model, glia_role role, const char* variable,
                               int* count) {
  return guard(__func__, model,
               [&] { *not_null(count, "count") = classes_of(*model, role, variable).size(); });
}

glia_status glia_class_name(const glia_model* model, glia_role role, const char* variable,
                            int number, const char** name) {
  return guard(__func__, model, [&] {
    const std::vector<std::string>& classes = classes_of(*model, role, variable);
    if (number < 0 || number >= std::ssize(classes)) {
      refuse("'{}' has no class {} among its {}, counting from 0", variable, number,
             classes.size());
    }
    *not_null(name, "name") = classes[number].c_str();
  });
}

glia_status glia_class_number(const glia_model* model, glia_role role, const char* variable,
                              const char* name, int* number) {
  return guard(__func__, model, [&] {
    const std::vector<std::string>& classes = classes_of(*model, role, variable);
    const auto found = std::ranges::find(classes, std::string_view(not_null(name, "name")));
    if (classes.empty()) refuse("'{}' has no classes", variable);
    if (found == classes.end())
      refuse("'{}' has no class '{}' among '{}'", variable, name, fmt::join(classes, "', '"));
    *not_null(number, "number") = found - classes.begin();
  });
}

glia_status glia_predict(const glia_model* model, const glia_array* inputs, int input_count,
                         const glia_array* outputs, int output_count) {
  return guard(__func__, model, [&] {
    model->predictor(arrays_for<List::inputs>(inputs, input_count, "inputs"),
                     arrays_for<List::outputs>(outputs, output_count, "outputs"));
  });
}

glia_status glia_in_range(const glia_model* model, const glia_array* inputs, int input_count,
                          int32_t* flags, int64_t flag_count) {
  return guard(__func__, model, [&] {
    model->predictor.in_range(arrays_for<List::inputs>(inputs, input_count, "inputs"),
                              {"flags", flags, {flag_count}});
  });
}

glia_status glia_jacobian(const glia_model* model, const glia_array* inputs, int input_count,
                          const glia_array* jacobians) {
  return guard(__func__, model, [&] {
    Predictor::Array& slopes = arrays_for<List::outputs>(jacobians, 1, "jacobians")[0];
    slopes.name = "jacobians";
    model->predictor.jacobian(arrays_for<List::inputs>(inputs, input_count, "inputs"), slopes);
  });
}

glia_status glia_tangent(const glia_model* model, const glia_array* inputs, int input_count,
                         const glia_array* input_changes, int input_change_count,
                         const glia_array* output_changes, int output_change_count,
                         const glia_array* outputs, int output_count) {
  return guard(__func__, model, [&] {
    model->predictor.tangent(
        arrays_for<List::inputs>(inputs, input_count, "inputs"),
        arrays_for<List::directions>(input_changes, input_change_count, "input_changes"),
        arrays_for<List::derivatives>(output_changes, output_change_count, "output_changes"),
        arrays_for<List::outputs>(outputs, output_count, "outputs", 0));
  });
}

glia_status glia_adjoint(const glia_model* model, const glia_array* inputs, int input_count,
                         const glia_array* output_gradients, int output_gradient_count,
                         const glia_array* input_gradients, int input_gradient_count,
                         const glia_array* outputs, int output_count) {
  return guard(__func__, model, [&] {
    model->predictor.adjoint(
        arrays_for<List::inputs>(inputs, input_count, "inputs"),
        arrays_for<List::directions>(output_gradients, output_gradient_count, "output_gradients"),
        arrays_for<List::derivatives>(input_gradients, input_gradient_count, "input_gradients"),
        arrays_for<List::outputs>(outputs, output_count, "outputs", 0));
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
