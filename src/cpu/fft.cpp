#include "cpu/fft.hpp"

#include <glia/context.hpp>
#include <glia/detail/per_thread.hpp>

#include "core/arithmetic.hpp"

#include <cmath>
#include <map>
#include <numbers>

namespace glia::cpu {
namespace {

/// `exp(-2 pi i step / period)`, which is exact at each quarter of a turn.
std::complex<double> root_of_unity(std::int64_t step, std::int64_t period) {
  const std::int64_t quarters = (8 * step + period) / (2 * period);
  const double rest = std::numbers::pi / 2 * (4 * step - quarters * period) / period;
  std::complex<double> root(std::cos(rest), -std::sin(rest));
  for (std::int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
  return root;
}

template <class T>
std::vector<std::complex<T>> roots_of_unity(std::int64_t count, std::int64_t period) {
  std::vector<std::complex<T>> roots(count);
  for (std::int64_t j = 0; j < count; ++j) {
    roots[j] =
        2 * j <= period ? std::complex<T>(root_of_unity(j, period)) : std::conj(roots[period - j]);
  }
  return roots;
}

}  // namespace

template <class T>
Fft<T>::Fft(const Sizes& sizes)
    : sizes_(sizes),
      passes_(sizes.length, sizes.given, sizes.kept),
      roots_(roots_of_unity<T>(size(), size())) {
  if (sizes.is_half) half_roots_ = roots_of_unity<T>(sizes.length + 1, 2 * sizes.length);
  if (passes_.convolves) prepare_convolution();
}

/// Since `2 j k` is `j^2 + k^2 - (k - j)^2`, the transform is a convolution between two chirps.
template <class T>
void Fft<T>::prepare_convolution() {
  const std::int64_t count = std::max(sizes_.given, sizes_.kept), period = 2 * sizes_.length;
  const std::int64_t room = size() + memory_alignment;
  std::vector<double> memory(4 * room);
  Signals<double> filter{{&memory[0], &memory[room]}, {&memory[2 * room], &memory[3 * room]}, 1};
  chirp_.resize(2 * count);
  for (std::int64_t j = 0; j < count; ++j) {
    const std::complex<double> chirp = root_of_unity(j * j % period, period);
    chirp_[j] = static_cast<T>(chirp.real());
    chirp_[count + j] = static_cast<T>(chirp.imag());
    const auto put = [&](std::int64_t row) {
      filter.data.real[row] = chirp.real();
      filter.data.imag[row] = -chirp.imag();
    };
    if (j < sizes_.kept) put(j);
    if (j > 0 && j < sizes_.given) put(size() - j);
  }
  Fft<double>({size(), size(), size()}).run(filter, /*is_inverse=*/false, 1.0 / size());
  for (const double* part : {filter.data.real, filter.data.imag})
    filter_.insert(filter_.end(), part, part + size());
}

template <class T>
std::shared_ptr<const Fft<T>> Fft<T>::shared(const Sizes& sizes) {
  using Key = std::pair<Sizes, std::string_view>;
  auto& in_use = detail::per_thread<std::map<Key, std::weak_ptr<const Fft>>>();
  const Key key{sizes, instruction_set()};
  if (auto found = in_use[key].lock()) return found;
  std::erase_if(in_use, [](const auto& entry) { return entry.second.expired(); });
  auto made = std::make_shared<const Fft>(sizes);
  in_use[key] = made;
  return made;
}

template <class T>
void Fft<T>::run(Signals<T>& signals, bool is_inverse, T scale) const {
  if (is_inverse) signals.swap_parts();
  if (passes_.convolves) multiply(signals, chirp_, sizes_.given);
  signals.clear(sizes_.given, size());
  run_passes(signals, scale);
  if (passes_.convolves) {
    multiply(signals, filter_, size());
    signals.swap_parts();
    run_passes(signals, 1);
    signals.swap_parts();
    multiply(signals, chirp_, sizes_.kept);
  }
  if (is_inverse) signals.swap_parts();
}

template <class T>
void Fft<T>::to_real_spectrum(Signals<T>& signals, bool is_inverse) const {
  const SplitComplex<T> last = signals.row(sizes_.length);
  std::copy_n(signals.data.real, signals.width, last.real);
  std::copy_n(signals.data.imag, signals.width, last.imag);
  loops_.mirror(signals.spare, signals.data, signals.width, half_roots_.data(),
                {T(is_inverse ? -1 : 1), -1}, sizes_.length);
  signals.move_on();
}

template <class T>
void Fft<T>::from_real_spectrum(Signals<T>& signals, bool is_inverse) const {
  // The two ends are their own mirror images.
  for (const SplitComplex<T> end : {signals.row(0), signals.row(sizes_.length)}) {
    for (std::int64_t i = 0; i < signals.width; ++i) end.real[i] *= 2, end.imag[i] = 0;
  }
  loops_.mirror(signals.spare, signals.data, signals.width, half_roots_.data(),
                {T(is_inverse ? 1 : -1), 1}, sizes_.length);
  signals.move_on();
}

template <class T>
void Fft<T>::run_passes(Signals<T>& signals, T scale) const {
  std::int64_t groups = size(), stride = 1;
  for (const std::int64_t radix : passes_.radices) {
    groups /= radix;
    loops_.pass(signals.spare, signals.data, signals.width,
                {groups, radix, stride, roots_.data(), scale});
    signals.move_on();
    stride *= radix;
  }
}

template <class T>
void Fft<T>::multiply(Signals<T>& signals, const std::vector<T>& factors, std::int64_t rows) const {
  loops_.multiply(signals.spare, signals.data, signals.width,
                  {factors.data(), factors.data() + factors.size() / 2}, rows);
  signals.move_on();
}

template class Fft<float>;
template class Fft<double>;

}  // namespace glia::cpu
