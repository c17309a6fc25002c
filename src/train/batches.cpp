#include "train/batches.hpp"

#include <glia/ops/shaping.hpp>

#include "core/arithmetic.hpp"
#include "dist/agreement.hpp"
#include "dist/share.hpp"
#include "ops/random.hpp"

#include <numeric>

namespace glia {

Batches::Batches(const Dataset& data, const dist::Communicator& ranks, const Options& options)
    : data_(data), ranks_(ranks), options_(options), samples_(data.size()) {
  options_.is_local &= ranks.size() > 1;
  if (options_.is_local) {
    const Shape sizes = dist::gather_numbers(ranks, data.size());
    samples_ = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
    earlier_samples_ =
        std::accumulate(sizes.begin(), sizes.begin() + ranks.rank(), std::int64_t{0});
  }
  const std::int64_t rest = samples_ % options.batch_size;
  const bool joins_last = rest < options.least_samples && samples_ > rest;
  count_ = samples_ / options.batch_size + (rest > 0 && !joins_last ? 1 : 0);
}

void Batches::start(std::optional<std::uint64_t> seed) {
  taken_ = 0;
  if (seed) {
    order_ = Generator(*seed).permutation(data_.size()).to_vector<std::int64_t>();
    return;
  }
  order_.resize(data_.size());
  std::iota(order_.begin(), order_.end(), 0);
}

SizedBatch Batches::next() {
  const std::int64_t batch = taken_++;
  if (!options_.is_local) {
    Dataset::Indices all = std::span(order_).subspan(batch * options_.batch_size);
    if (!done()) all = all.first(options_.batch_size);
    const dist::Share own(std::ssize(all), ranks_);
    return load(all.subspan(own.first, own.size), own.first, std::ssize(all));
  }
  // The ranks' samples stand in one line, and are dealt to the batches like cards. So no batch is
  // empty, and a rank's shares have only two sizes, which need only two plans.
  const auto dealt_among = [&](std::int64_t first) { return ceil_divide(first - batch, count_); };
  const std::int64_t before = dealt_among(earlier_samples_);
  std::vector<std::int64_t> own;
  for (auto at = before * count_ + batch - earlier_samples_; at < data_.size(); at += count_) {
    own.push_back(order_[at]);
  }
  return load(own, before, dealt_among(samples_));
}

SizedBatch Batches::load(Dataset::Indices own, std::int64_t first, std::int64_t all) const {
  SizedBatch share{{}, std::ssize(own), first, all};
  if (!options_.loads) return share;
  const ir::SampleOffset offset(first);
  if (!own.empty() || data_.size() == 0) {
    share.batch = data_.batch(own);
    return share;
  }
  // A user's loader need not know the shapes of an empty batch.
  for (const auto& [name, values] : data_.batch(std::array<std::int64_t, 1>{0})) {
    share.batch.set(name, values.rank() == 0 ? values : slice(values, 0, 0, 0));
  }
  return share;
}

}  // namespace glia
