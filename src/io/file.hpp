#pragma once

#include "core/fail.hpp"
#include "core/private_api.hpp"

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct z_stream_s;

namespace glia::io {

/// Bytes that are read once, from front to back.
class GLIA_PRIVATE_API Source {
 public:
  explicit Source(std::string name) : name_(std::move(name)) {}
  virtual ~Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  const std::string& name() const { return name_; }

  /// The next bytes, which stay unread. There are fewer than `count` only at the end.
  std::string_view peek(std::size_t count);
  /// Fills `out`, or throws that the source ends inside `what`.
  void read(std::span<std::byte> out, std::string_view what);
  /// The same, with memory that grows only as bytes arrive, since `count` comes from the file.
  std::string read(std::uint64_t count, std::string_view what);
  std::string read_rest();
  /// Adds the next bytes to `bytes`, and says how many. There are fewer only at the end.
  std::size_t append_to(std::string& bytes, std::size_t count);
  /// Bytes from anywhere, which stay unread. There are none if the source cannot go there.
  virtual std::string look_at(std::uint64_t /*position*/, std::size_t /*count*/) const {
    return "";
  }
  /// Whether `count` more bytes are sure to follow. Throws if they are sure not to.
  bool has(std::uint64_t count, std::string_view what) const;
  std::uint64_t position() const { return position_; }
  std::optional<std::uint64_t> size() const { return size_; }
  /// Throws if bytes are left. This also makes a decompressor compare its checksum.
  void expect_end();

  /// Throws an `InputError` that starts with the source's name.
  template <class... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> why, Arguments&&... arguments) const {
    fail<InputError>("{}: {}", name_, fmt::format(why, std::forward<Arguments>(arguments)...));
  }

 protected:
  /// Reads up to `count` bytes, and none only at the end.
  virtual std::size_t fetch(char* out, std::size_t count) = 0;

  /// The length of the whole source, where that is certain.
  std::optional<std::uint64_t> size_;
  /// For a source that has moved to this position by itself.
  void go_on_at(std::uint64_t position);

 private:
  std::size_t read_some(char* out, std::size_t count);
  std::string read_up_to(std::uint64_t count);
  [[noreturn]] void refuse_short(std::uint64_t wanted, std::uint64_t found,
                                 std::string_view what) const;

  std::string name_;
  std::string peeked_;
  std::uint64_t position_ = 0;
};

/// Bytes that someone else keeps.
class MemorySource final : public Source {
 public:
  MemorySource(std::string name, std::string_view bytes) : Source(std::move(name)), rest_(bytes) {
    size_ = bytes.size();
  }

 private:
  std::size_t fetch(char* out, std::size_t count) override {
    const std::size_t taken = rest_.copy(out, count);
    rest_.remove_prefix(taken);
    return taken;
  }

  std::string_view rest_;
};

/// Throws an `InputError` that starts with `shown_as`.
std::shared_ptr<std::FILE> open_stream(const std::string& path, const std::string& shown_as);

/// A file or a pipe, unpacked if it is gzip. zlib's own reader would give up at a signal.
class InputFile final : public Source {
 public:
  explicit InputFile(const std::string& path);

  /// Whether it is neither packed nor a pipe. Only then can bytes be skipped or looked at.
  bool is_plain() const { return size_.has_value(); }
  void skip(std::uint64_t count, std::string_view what);
  std::string look_at(std::uint64_t position, std::size_t count) const override;

 private:
  std::size_t fetch(char* out, std::size_t count) override;
  std::size_t fetch_stored(char* out, std::size_t count);
  std::size_t fetch_unpacked(char* out, std::size_t count);

  std::shared_ptr<std::FILE> file_;
  /// Null unless it is gzip.
  std::shared_ptr<z_stream_s> inflater_;
  /// Stored bytes that have been read, and those of them that are not yet used.
  std::string buffer_;
  std::string_view unused_;
};

}  // namespace glia::io
