#pragma once

#include <glia/archive.hpp>

#include "core/private_api.hpp"
#include "io/file.hpp"
#include "onnx/graph.hpp"

#include <functional>
#include <map>

namespace glia::onnx {

using Notes = std::map<std::string, std::string, std::less<>>;

/// Empty if it is absent.
inline std::string_view note(const Notes& notes, std::string_view key) {
  const auto found = notes.find(key);
  return found == notes.end() ? std::string_view() : found->second;
}

struct Initializer {
  std::string name;
  Tensor values;
  /// What its exporter says of it.
  Notes notes = {};
};

constexpr std::string_view own_producer = "glia";

/// What an ONNX file holds.
struct File {
  Integer opset = 0;
  Graph graph;
  std::vector<Initializer> initializers;
  /// The metadata of the model and of its graph.
  Notes notes;
  std::string producer = {};
  /// For each node, the call of PyTorch's that it came from, if the file says.
  Names calls = {};
};

/// A tensor's elements, which are either `bytes` or, if `external` has entries, in another file.
struct StoredTensor {
  std::string name;
  Integer type_code;
  Shape shape;
  std::string_view bytes;
  Notes external;
};
using TensorReader = std::function<Tensor(const StoredTensor&)>;

/// What the library in protobuf/ offers, under the symbol `glia_onnx_codec`.
struct FileCodec {
  File (*decode)(std::string_view bytes, const TensorReader& read);
  std::string (*encode)(const File& file);
};

/// Loads it on the first call.
GLIA_PRIVATE_API const FileCodec& file_codec();

/// The file's bytes, with a checksum among its metadata.
std::string encode_with_checksum(File file);
/// Throws if the bytes have changed. A file that a tool has given another size passes.
void check_checksum(const File& file, std::string_view bytes);

/// As one of Glia's model files.
Archive read_model(io::Source& source);

}  // namespace glia::onnx
