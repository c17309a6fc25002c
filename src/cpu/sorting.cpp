// Elements become unsigned keys in the same order, which Highway's vectorised quicksort sorts.
#include "ops/sorting.hpp"

#include <glia/detail/per_thread.hpp>

#include "cpu/combine.hpp"
#include "cpu/kernels.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <cmath>
#include <limits>

namespace glia::cpu {
namespace {

template <class Entry>
void quicksort(Entry* entries, std::int64_t count) {
  detail::per_thread<hwy::Sorter>()(entries, count, hwy::SortAscending());
}

/// Sorts rows of one length.
template <class T>
class RowSorter {
 public:
  RowSorter(std::int64_t length, const ir::Sort& order)
      : length_(length), order_(order), flips_(order.is_descending ? ~sign_bit : sign_bit) {}

  std::int64_t scratch_bytes() const {
    if (length_ <= most_counted) return 0;
    if (sorts_bare_keys()) return length_ * sizeof(Key);
    return std::max(capacity() * sizeof(Entry), sample_size() * sizeof(Key));
  }

  /// `out` is for `count` values or positions.
  void operator()(const T* x, std::byte* out, std::byte* scratch) const {
    const auto place = [&](std::int64_t rank, std::int64_t position) {
      if (order_.gives_positions) {
        reinterpret_cast<std::int64_t*>(out)[rank] = position;
      } else {
        reinterpret_cast<T*>(out)[rank] = x[position];
      }
    };
    if (length_ <= most_counted) return sort_by_counting(x, place);
    if (sorts_bare_keys())
      return sort_values(x, reinterpret_cast<T*>(out), reinterpret_cast<Key*>(scratch));
    auto* const entries = reinterpret_cast<Entry*>(scratch);
    std::int64_t held = 0;
    if (capacity() < length_)
      held = collect_candidates(x, guess_limit(x, reinterpret_cast<Key*>(scratch)), entries);
    if (held < order_.count) held = collect_candidates(x, no_limit, entries);
    quicksort(entries, held);
    for (std::int64_t i = 0; i < order_.count; ++i) place(i, unpacked(entries[i]).second);
  }

 private:
  static constexpr bool is_narrow = sizeof(T) == 4, is_real = std::is_floating_point_v<T>;
  using Key = std::conditional_t<is_narrow, std::uint32_t, std::uint64_t>;
  /// A key above its position, so that equal keys keep their order.
  using Entry = std::conditional_t<is_narrow, std::uint64_t, hwy::uint128_t>;

  static constexpr int sign_shift = 8 * sizeof(Key) - 1;
  static constexpr Key sign_bit = Key{1} << sign_shift;
  /// Up to this length, comparing all pairs costs less than starting a quicksort.
  static constexpr std::int64_t most_counted = 32;
  static constexpr Key no_limit = ~Key{0};

  /// Both zeros have one key, and so do all NaNs.
  Key key_of(T value) const {
    if constexpr (is_real) {
      const Key bits = std::bit_cast<Key>(value), minus = 0 - (bits >> sign_shift);
      const Key twos_complement = ((bits & ~sign_bit) ^ minus) - minus;
      return (std::isnan(value) ? ~sign_bit : twos_complement) ^ flips_;
    } else {
      return static_cast<Key>(value) ^ flips_;
    }
  }

  T value_of(Key key) const {
    const Key bits = key ^ flips_, minus = is_real ? 0 - (bits >> sign_shift) : 0;
    return std::bit_cast<T>(((bits ^ minus) - minus) | (minus & sign_bit));
  }

  static Entry packed(Key key, std::uint64_t position) {
    if constexpr (is_narrow) {
      return Entry{key} << 32 | position;
    } else {
      return {position, key};
    }
  }

  static std::pair<Key, std::int64_t> unpacked(Entry entry) {
    if constexpr (is_narrow) {
      return {entry >> 32, entry & UINT32_MAX};
    } else {
      return {entry.hi, entry.lo};
    }
  }

  bool sorts_bare_keys() const { return !order_.gives_positions && order_.count == length_; }
  std::int64_t capacity() const { return std::min(length_, 2 * order_.count + 512); }
  std::int64_t sample_size() const { return std::min<std::int64_t>(length_ / 16, 4096); }

  template <class Place>
  void sort_by_counting(const T* x, const Place& place) const {
    const auto length = static_cast<int>(length_);
    Key keys[most_counted];
    for (int i = 0; i < length; ++i) keys[i] = key_of(x[i]);
    for (int i = 0; i < length; ++i) {
      int before = 0;
#pragma omp simd reduction(+ : before)
      for (int j = 0; j < length; ++j)
        before += int{keys[j] < keys[i]} | (int{keys[j] == keys[i]} & int{j < i});
      if (before < order_.count) place(before, i);
    }
  }

  void sort_values(const T* x, T* out, Key* keys) const {
    const RowSorter local = *this;  // No store can change a copy, so the loops vectorise.
#pragma omp simd
    for (std::int64_t i = 0; i < local.length_; ++i) keys[i] = local.key_of(x[i]);
    quicksort(keys, length_);
#pragma omp simd
    for (std::int64_t i = 0; i < local.length_; ++i) out[i] = local.value_of(keys[i]);
    if constexpr (is_real) {
      // These keys stand for several patterns of bits.
      for (const Key shared : {key_of(0), key_of(std::numeric_limits<T>::quiet_NaN())}) {
        const Key* const first = std::lower_bound(keys, keys + length_, shared);
        if (first == keys + length_ || *first != shared) continue;
        std::copy_if(x, x + length_, out + (first - keys),
                     [&](T value) { return key_of(value) == shared; });
      }
    }
  }

  /// A key that, to judge by a sample, somewhat more than `count` keys do not exceed.
  Key guess_limit(const T* x, Key* sample) const {
    const std::int64_t size = sample_size();
    for (std::int64_t i = 0; i < size; ++i) sample[i] = key_of(x[i * length_ / size]);
    quicksort(sample, size);
    const double expected = static_cast<double>(size * order_.count) / static_cast<double>(length_);
    const auto rank = static_cast<std::int64_t>(expected + 3 * std::sqrt(expected) + 2);
    return rank < size ? sample[rank] : no_limit;
  }

  /// Collects the entries whose keys do not exceed the limit, and gives their number. Whenever
  /// there is no room, only the first `count` stay, and later ones must beat the last of those.
  std::int64_t collect_candidates(const T* x, Key limit, Entry* entries) const {
    constexpr std::int64_t glance = 16;
    const RowSorter local = *this;
    // Elements outside these bounds are no candidates, which is cheaper to see than by their keys.
    T low = Combine<ir::Op::maximum>::identity<T>(), high = Combine<ir::Op::minimum>::identity<T>();
    const auto narrow_to = [&](Key key) { (order_.is_descending ? low : high) = value_of(key); };
    if (limit != no_limit) narrow_to(limit);
    std::int64_t held = 0;
    for (std::int64_t first = 0; first < local.length_; first += glance) {
      const std::int64_t end = std::min(first + glance, local.length_);
      if (end - first == glance && are_outside<glance>(x + first, low, high)) continue;
      if (held + end - first > local.capacity()) {
        quicksort(entries, held);
        held = order_.count;
        const Key last = unpacked(entries[held - 1]).first;
        if (last == 0) break;
        narrow_to(last);
        limit = last - 1;
      }
      for (std::int64_t i = first; i < end; ++i) {
        const Key key = local.key_of(x[i]);
        entries[held] = packed(key, i);
        held += int{key <= limit};
      }
    }
    return held;
  }

  template <int count>
  static bool are_outside(const T* x, T low, T high) {
    T inside = 0;
#pragma omp simd reduction(+ : inside)
    for (int i = 0; i < count; ++i) inside += ((x[i] < low) | (x[i] > high)) ? T{0} : T{1};
    return inside == 0;
  }

  std::int64_t length_;
  ir::Sort order_;
  /// Takes two's complement to unsigned numbers in the wanted order.
  Key flips_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_sort(const KernelSpec& spec) {
  const auto& [dtype, layout] = spec.head.inputs[0];
  const auto& order = spec.head.attributes.as<ir::Sort>();
  const std::int64_t rows = layout.shape[0], length = layout.shape[1];
  const std::int64_t row_bytes = bytes_of(order.count, spec.head.outputs[0].dtype);
  const auto prepare = [&]<class T>(T) {
    const RowSorter<T> sorter(length, order);
    auto kernel =
        kernel_over(rows, parts_for(spec, 8 * rows * length),
                    [=, head = spec.head](Range own, const Frame& frame) {
                      for (std::int64_t row = own.begin; row < own.end; ++row) {
                        sorter(input<T>(frame, head, 0) + row * length,
                               output<std::byte>(frame, head) + row * row_bytes, frame.local);
                      }
                    });
    kernel->local_bytes = sorter.scratch_bytes();
    return kernel;
  };
  return dtype == DType::int32 ? prepare(std::int32_t{}) : with_compute_type(dtype, prepare);
}

}  // namespace glia::cpu
