#pragma once

#include <glia/archive.hpp>

#include "core/private_api.hpp"
#include "io/file.hpp"
#include "onnx/graph.hpp"

#include <functional>
#include <map>

namespace glia::onnx {

using Notes = std::map<std::string, std::string, std::less<>>;

struct Initializer {
  std::string name;
  Tensor values;
  /// What its exporter says of it.
  Notes notes = {};
};

/// What an ONNX file holds.
struct File {
  Integer opset = 0;
  Graph graph;
  std::vector<Initializer> initializers;
  /// The metadata of the model and of its graph.
  Notes notes;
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

/// As one of Glia's model files.
Archive read_model(io::Source& source);

}  // namespace glia::onnx
