#include <glia/autodiff.hpp>
#include <glia/tensor.hpp>

#include "core/backend.hpp"
#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/views.hpp"

#include <algorithm>
#include <utility>

namespace glia {

using ir::Value;

namespace {

/// What a copy of a tensor points to: the same value, unless a view may still write to that.
std::shared_ptr<Value> share(const std::shared_ptr<Value>& value) {
  if (!value || value->writers == 0) return value;
  const Tensor snapshot = ir::uninitialized(value->type);
  std::copy_n(value->pin(Use::read).data(), bytes_of(snapshot.numel(), snapshot.dtype()),
              Value::of(snapshot).pin(Use::write).data());
  Value::of(snapshot).cut = value->cut;
  return Value::handle(snapshot);
}

constexpr const char* cut_by_write =
    "`write` changed a tensor on the way. Use operations such as `where` and `update_slice`, or "
    "`detach` the tensor first";

/// Whether the elements can be read where they lie. If not, those of `readable(x)` can.
bool is_readable(const Tensor& x) {
  const Value& value = Value::of(x);
  return is_dense(value.layout()) && !(value.is_borrowed() && ir::Trace::current() != nullptr);
}

Tensor readable(const Tensor& x) { return ir::copy(ir::Trace::as_of_now(detach(x))); }

/// Whether converting `value` loses no more than a fraction or some precision.
template <class To, class From>
bool can_hold(From value) {
  constexpr bool are_numbers = !std::is_same_v<To, bool> && !std::is_same_v<From, bool>;
  if constexpr (are_numbers && std::is_integral_v<To> && std::is_integral_v<From>) {
    return std::in_range<To>(value);
  } else if constexpr (are_numbers && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const double whole = std::trunc(convert_element<double>(value));
    return !std::isnan(whole) && whole >= Limits::min() && whole < std::ldexp(1, Limits::digits);
  } else if constexpr (are_numbers && std::is_same_v<From, double> && !std::is_same_v<To, double>) {
    return !std::isfinite(value) || std::abs(value) <= std::numeric_limits<float>::max();
  } else {
    return true;
  }
}

}  // namespace

std::string to_string(const TensorType& type) {
  const std::string place = type.device == Device::cpu() ? "" : " on " + to_string(type.device);
  return fmt::format("{} {}{}", type.dtype, type.shape, place);
}

Tensor::Tensor(const Tensor& other) : value_(share(other.value_)) {}

Tensor& Tensor::operator=(const Tensor& other) & {
  if (this != &other) value_ = share(other.value_);
  return *this;
}

const TensorType& Tensor::type() const& { return Value::of(*this).type; }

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
  if (!is_readable(*this)) return readable(*this).copy_out(out, dtype, count);
  const Pin pin = Value::of(*this).pin(Use::read);
  with_element_type(this->dtype(), [&]<class From>(From) {
    with_element_type(dtype, [&]<class To>(To) {
      const auto* elements = reinterpret_cast<const From*>(pin.data());
      const From* misfit = std::find_if_not(elements, elements + count,
                                            [](From value) { return can_hold<To>(value); });
      if (misfit != elements + count) {
        fail("cannot read a tensor of {} as {}, which cannot hold its value {}", type(), dtype,
             convert_element<double>(*misfit));
      }
      std::transform(elements, elements + count, static_cast<To*>(out), convert_element<To, From>);
    });
  });
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != this->dtype()) fail("cannot view a tensor of {} as {}", type(), dtype);
}

Tensor::Opened Tensor::open_for_reading(Device where) const {
  const memory::Tier tier = ir::tier_of(where);
  if (!is_readable(*this)) return readable(*this).open_for_reading(where);
  const auto pin = std::make_shared<Pin>(Value::of(*this).pin(Use::read, tier));
  return {pin, pin->data()};
}

Tensor::Opened Tensor::open_for_writing(Device where, bool keeps_elements) {
  const Value& old = Value::of(*this);
  const memory::Tier tier = ir::tier_of(where);
  const bool is_whole = old.elements()->bytes() == bytes_of(numel(), dtype());
  auto cut = keeps_elements && GradMode::recording() ? ir::cut_of(*this, cut_by_write) : nullptr;
  if (old.writers == 0 && !(ir::is_exclusive(*this) && is_dense(old.layout()))) {
    *this = keeps_elements ? readable(*this) : ir::uninitialized(type());
    value_->used_if = {};
  }
  value_->cut = std::move(cut);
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
