#include "cuda/object.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace glia::cuda {
namespace {

constexpr std::size_t least_rank = 2;

Layout batch_of(const Array& array) {
  const auto& [shape, strides, offset] = array.layout;
  return coalesced({shape.range(0, shape.size() - 2), strides.range(0, shape.size() - 2), offset});
}

Object strided(const Array& array, const Layout& walk, std::size_t rank) {
  Object object =
      Object::from("elements", "Strided", {type_name(array.dtype), std::to_string(rank)})
          .with(array);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const bool exists = axis < walk.shape.size();
    object.add(exists ? walk.shape[axis] : 1);
    object.add(exists ? walk.strides[axis] : 0);
  }
  return object;
}

}  // namespace

Operands::Operands(const ir::KernelSpec& spec) {
  int buffer = 0;
  const auto next = [&](const Access& access) {
    return Array{{buffer++}, access.dtype, access.layout};
  };
  for (const Access& input : spec.head.inputs) inputs.push_back(next(input));
  for (const Access& load : spec.program.loads) loads.push_back(next(load));
  for (const Access& output : spec.head.outputs) outputs.push_back(next(output));
  for (const ir::Program::Store& store : spec.program.stores) stores.push_back(next(store.access));
}

Object Object::from(const char* file, const char* name,
                    std::initializer_list<std::string_view> arguments) {
  return {arguments.size() == 0 ? name : fmt::format("{}<{}>", name, fmt::join(arguments, ", ")),
          fmt::format("#include \"{}.cuh\"\n", file)};
}

void Object::add(const Place& place) {
  pointers_.emplace_back(words_.size(), place);
  words_.push_back(0);
}

void Object::add(const Object& member) {
  if (source_.find(member.source_) == std::string::npos) source_.insert(0, member.source_);
  for (const auto& [word, place] : member.pointers_)
    pointers_.emplace_back(words_.size() + word, place);
  words_.insert(words_.end(), member.words_.begin(), member.words_.end());
}

void Object::lay_out(const ir::Frame& frame, std::vector<std::int64_t>& words) const {
  words = words_;
  for (const auto& [word, place] : pointers_)
    words[word] = std::bit_cast<std::int64_t>(place.in(frame));
}

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::float32:
      return "float";
    case DType::float64:
      return "double";
    case DType::bfloat16:
      return "BFloat16";
    case DType::int64:
      return "Index";
    case DType::int32:
      return "int";
    case DType::uint8:
      return "unsigned char";
    case DType::boolean:
      break;
  }
  return "bool";
}

Object operand(const Array& array) {
  const Layout walk = coalesced(array.layout);
  if (!is_dense(walk) && !is_uniform(walk)) {
    return strided(array, walk, std::max(walk.shape.size(), least_rank));
  }
  return Object::from("elements", is_dense(walk) ? "Dense" : "Repeated", {type_name(array.dtype)})
      .with(array);
}

std::size_t batch_rank_of(const Array& array) {
  return std::max(batch_of(array).shape.size(), least_rank);
}

Object matrices(const Array& array, std::size_t batch_rank) {
  const auto& [shape, strides, offset] = array.layout;
  const std::size_t axis = shape.size() - 2;
  return Object::from("elements", "Matrices", {type_name(array.dtype), std::to_string(batch_rank)})
      .with(strided(array, batch_of(array), batch_rank), shape[axis], shape[axis + 1],
            strides[axis], strides[axis + 1]);
}

}  // namespace glia::cuda
