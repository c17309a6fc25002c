// An event file is a list of records, each a protocol buffer of TensorFlow's `Event` between
// checksums. The few fields that are needed do not warrant the protobuf library.
#include "train/tensorboard.hpp"

#include "core/descriptor.hpp"
#include "io/elements.hpp"

#include <bit>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>

namespace glia {
namespace {

class Message {
 public:
  Message& integer(int field, std::uint64_t value) { return varint(field << 3).varint(value); }
  Message& real(int field, double value) {
    return varint(field << 3 | 1).raw(io::little_endian(std::bit_cast<std::uint64_t>(value), 8));
  }
  Message& real(int field, float value) {
    return varint(field << 3 | 5).raw(io::little_endian(std::bit_cast<std::uint32_t>(value), 4));
  }
  /// Also for a message within this one.
  Message& text(int field, std::string_view value) {
    return varint(field << 3 | 2).varint(value.size()).raw(value);
  }
  operator std::string_view() const { return bytes_; }

 private:
  Message& raw(std::string_view more) {
    bytes_ += more;
    return *this;
  }
  Message& varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  std::string bytes_;
};

/// CRC-32C, turned and shifted as the format asks.
std::string masked_crc(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0x82f63b78 * (crc & 1));
  }
  return io::little_endian(std::rotr(~crc, 15) + 0xa282ead8, 4);
}

class EventFile {
 public:
  /// Readers drop what earlier files hold from `first_step` on.
  EventFile(const std::filesystem::path& folder, std::int64_t first_step)
      : path_(folder / fmt::format("events.out.tfevents.{:.6f}.glia", now())) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    file_.reset(std::fopen(path_.c_str(), "wbxe"));
    if (!file_) fail_with(error ? error.value() : errno);
    constexpr int file_version = 3, session_log = 7, status = 1, start = 1;
    add(0, file_version, "brain.Event:2");
    add(first_step, session_log, Message().integer(status, start));
  }

  void add_scalar(std::int64_t step, std::string_view name, double number) {
    constexpr int summary = 5, value = 1, tag = 1, simple_value = 2;
    const Message scalar = Message().text(tag, name).real(simple_value, static_cast<float>(number));
    add(step, summary, Message().text(value, scalar));
  }

  void flush() const {
    if (std::fflush(file_.get()) != 0) fail_with(errno);
  }

 private:
  static double now() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch())
        .count();
  }

  void add(std::int64_t step, int field, std::string_view contents) {
    constexpr int wall_time = 1, step_field = 2;
    const std::string event(
        Message().real(wall_time, now()).integer(step_field, step).text(field, contents));
    const std::string length = io::little_endian(event.size(), 8);
    const std::string record = length + masked_crc(length) + event + masked_crc(event);
    if (exceeds_file_size_limit(size_ += record.size())) fail_with(EFBIG);
    if (std::fwrite(record.data(), record.size(), 1, file_.get()) != 1) fail_with(errno);
  }

  [[noreturn]] void fail_with(int code) const {
    fail("{}: cannot write the file: {}", path_, std::strerror(code));
  }

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::uint64_t size_ = 0;
};

nn::Named<double> single_numbers(const TensorMap& metrics) {
  nn::Named<double> numbers;
  for (const auto& [name, value] : metrics) {
    if (value.numel() == 1) numbers.emplace_back(name, value.item<double>());
  }
  return numbers;
}

}  // namespace

Callback log_summaries(std::string folder,
                       std::function<nn::Named<double>(const TensorMap&)> summarize) {
  // Only the root has one.
  const auto file = std::make_shared<std::optional<EventFile>>();
  const auto log_step = [file](Progress& progress) {
    if (*file)
      (*file)->add_scalar(progress.step, "batch_loss", progress.history.batch_losses.back());
  };
  const auto open = [file, log_step, folder = std::move(folder)](Progress& progress) {
    // An epoch that goes on may have been reported at its last step, as the end of a shorter run.
    const bool reopens = progress.step > 0 && progress.epoch > std::ssize(progress.history.epochs);
    if (progress.ranks.is_root()) file->emplace(folder, progress.step + (reopens ? 0 : 1));
    if (reopens) log_step(progress);
  };
  const auto log_epoch = [file, summarize = std::move(summarize)](Progress& progress) {
    if (!*file) return;
    const EpochResult& epoch = progress.history.epochs.back();
    nn::Named<double> numbers = summarize(epoch.metrics);
    numbers.emplace_back("train_loss", epoch.train_loss);
    if (epoch.val_loss) numbers.emplace_back("val_loss", *epoch.val_loss);
    for (const auto& [name, number] : numbers) (*file)->add_scalar(progress.step, name, number);
    (*file)->flush();
  };
  return {.on_step = log_step,
          .on_epoch = log_epoch,
          .on_end = [file](Progress&) { file->reset(); },
          .on_start = open,
          .on_save =
              [file](Archive&) {
                if (*file) (*file)->flush();
              },
          .is_passive = true};
}

Callback log_tensorboard(std::string folder) {
  return log_summaries(std::move(folder), single_numbers);
}

}  // namespace glia
