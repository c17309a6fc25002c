#include "onnx/file.hpp"

#include "core/plugin.hpp"

namespace glia::onnx {

#ifdef GLIA_ONNX_MODULE
const FileCodec& file_codec() {
  static const FileCodec* const loaded = [] {
    std::string why_not;
    const void* const symbol = load_plugin(GLIA_ONNX_MODULE, "glia_onnx_codec", why_not);
    if (symbol == nullptr) fail("cannot load Glia's ONNX part: {}", why_not);
    return static_cast<const FileCodec*>(symbol);
  }();
  return *loaded;
}
#else
const FileCodec& file_codec() {
  fail<InputError>("this Glia has no ONNX; build it with -DGLIA_WITH_ONNX=ON");
}
#endif

}  // namespace glia::onnx
