#include "train/pipeline/relay.hpp"

#include <glia/ops/creation.hpp>

#include "core/fail.hpp"

namespace glia::dist {

void Relay::share_targets(Batch& batch, std::vector<std::string> keys) const {
  constexpr int tag = 1;
  if (is_first() == is_last()) return;
  keys.insert(keys.end(), {"targets", "sample_weight", "mask"});
  for (const std::string& name : keys) {
    if (is_last()) {
      if (stages_.receive(0, tag).item<bool>()) {
        batch.set(name, stages_.receive(0, tag).to(device_));
      }
      continue;
    }
    const bool is_sent = name == "targets" || batch.contains(name);
    stages_.send_async(scalar(is_sent, DType::boolean), stages_.size() - 1, tag);
    if (is_sent) stages_.send_async(batch[name], stages_.size() - 1, tag);
  }
}

void Relay::send_forward(const Tensors& values, bool is_expected) {
  const int next = stages_.rank() + 1;
  if (!is_expected) stages_.send_async(scalar(values.size(), DType::int64), next);
  to_next_.push_back(send(values, next));
}

void Relay::expect_forward(const std::vector<TensorType>& types) {
  from_previous_.push_back(expect(types, stages_.rank() - 1));
}

Relay::Tensors Relay::receive_forward() {
  if (!from_previous_.empty()) return take_oldest(from_previous_);
  const int previous = stages_.rank() - 1;
  Tensors values(stages_.receive(previous).item<std::int64_t>());
  for (Tensor& value : values) value = stages_.receive(previous).to(device_);
  return values;
}

void Relay::send_backward(const Tensors& values) { send(values, stages_.rank() - 1); }

void Relay::expect_backward(const std::vector<TensorType>& types) {
  from_next_.push_back(expect(types, stages_.rank() + 1));
}

Relay::Tensors Relay::receive_backward() { return take_oldest(from_next_); }

void Relay::drain(std::size_t lists) {
  while (to_next_.size() > lists) take_oldest(to_next_);
}

void Relay::finish() {
  stages_.wait_all();
  to_next_.clear();
}

Relay::Transfers Relay::send(const Tensors& values, int to) const {
  Transfers transfers;
  for (const Tensor& value : values) transfers.push_back(stages_.send_async(value, to));
  return transfers;
}

Relay::Transfers Relay::expect(const std::vector<TensorType>& types, int from) const {
  Transfers transfers;
  for (const TensorType& type : types)
    transfers.push_back(stages_.receive_async(from, {.type = type}));
  return transfers;
}

Relay::Tensors Relay::take_oldest(std::deque<Transfers>& lists) {
  Tensors values;
  for (const Transfer& transfer : lists.front()) values.push_back(transfer.wait());
  lists.pop_front();
  return values;
}

Tensor only_output(const std::vector<Tensor>& outputs) {
  if (outputs.size() != 1) fail("a pipeline must give one output, not {}", outputs.size());
  return outputs[0];
}

}  // namespace glia::dist
