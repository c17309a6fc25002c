#include <glia/autodiff.hpp>
#include <glia/tensor.hpp>

#include "core/backend.hpp"
#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/value.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia {

using ir::Value;

namespace {

/// What a copy of a tensor points to: the same value, unless a view may still write to that.
std::shared_ptr<Value> share(const std::shared_ptr<Value>& value) {
  if (!value || value->writers == 0) return value;
  const Tensor snapshot = ir::uninitialized(value->type);
  std::copy_n(value->pin(Use::read).data(), bytes_of(snapshot.numel(), snapshot.dtype()),
              Value::of(snapshot).pin(Use::write).data());
  return Value::handle(snapshot);
}

}  // namespace

std::string to_string(const TensorType& type) {
  const std::string place = type.device == Device::cpu() ? "" : " on " + to_string(type.device);
  return fmt::format("{} {}{}", type.dtype, type.shape, place);
}

Tensor::Tensor(const Tensor& other) : value_(share(other.value_)) {}

Tensor& Tensor::operator=(const Tensor& other) {
  if (this != &other) value_ = share(other.value_);
  return *this;
}

const TensorType& Tensor::type() const { return Value::of(*this).type; }

std::int64_t Tensor::size(std::int64_t axis) const {
  return shape()[ir::check_axis("size", axis, shape())];
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  backend_for(device);
  return ir::perform(ir::Op::relocate, {ir::owned(*this)}, ir::Attributes::of(device));
}

void Tensor::copy_out(void* out, DType dtype, std::int64_t count) const {
  if (count != numel()) fail("cannot read a tensor of {} as {} element(s)", type(), count);
  const Value& value = Value::of(*this);
  if (!is_dense(value.layout())) return ir::copy(detach(*this)).copy_out(out, dtype, count);
  const Pin pin = value.pin(Use::read);
  with_element_type(this->dtype(), [&]<class From>(From) {
    with_element_type(dtype, [&]<class To>(To) {
      const auto* elements = reinterpret_cast<const From*>(pin.data());
      std::transform(elements, elements + count, static_cast<To*>(out), convert_element<To, From>);
    });
  });
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != this->dtype()) fail("cannot view a tensor of {} as {}", type(), dtype);
}

Tensor::Opened Tensor::open_for_reading(Device where) const {
  const Value& value = Value::of(*this);
  const memory::Tier tier = ir::tier_of(where);
  if (!is_dense(value.layout())) return ir::copy(detach(*this)).open_for_reading(where);
  const auto pin = std::make_shared<Pin>(value.pin(Use::read, tier));
  return {pin, pin->data()};
}

Tensor::Opened Tensor::open_for_writing(Device where, bool keeps_elements) {
  const Value& old = Value::of(*this);
  const memory::Tier tier = ir::tier_of(where);
  const bool is_whole = old.elements()->bytes() == bytes_of(numel(), dtype());
  if (old.writers == 0 && !(ir::is_exclusive(*this) && is_dense(old.layout()))) {
    *this = keeps_elements ? ir::copy(detach(*this)) : ir::uninitialized(type());
  }
  const auto pin = std::make_shared<Pin>(
      value_->pin(keeps_elements || !is_whole ? Use::update : Use::write, tier));
  ++value_->writers;
  value_->written_on = tier;
  const std::shared_ptr<void> lease(nullptr, [value = value_, pin](void*) { --value->writers; });
  return {lease, pin->data()};
}

std::size_t detail::checked_offset(const Shape& shape, std::span<const std::int64_t> index) {
  const auto inside = [](std::int64_t at, std::int64_t size) { return at >= 0 && at < size; };
  if (!std::equal(index.begin(), index.end(), shape.begin(), shape.end(), inside)) {
    fail("view: index {} is out of range for shape {}", Shape(index), shape);
  }
  std::size_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    offset = offset * shape[axis] + index[axis];
  return offset;
}

}  // namespace glia
