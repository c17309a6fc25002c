#include "job/resumed_run.hpp"

#include <glia/text.hpp>

#include "core/fail.hpp"
#include "dist/agreement.hpp"
#include "io/array_file.hpp"
#include "io/model_archive.hpp"

namespace glia::job {
namespace {

constexpr std::string_view format_1_key = "glia.began_in_format_1";

}  // namespace

Config read_checkpoint_header(const std::string& path, const dist::Communicator& ranks) {
  if (path.empty()) return {};
  Config header = Config::table();
  if (ranks.is_root()) {
    const Archive texts = io::migrated(io::open_array_file(path)->metadata(), path);
    header = {{"run", io::stored_config(texts, io::checkpoint_key, path)},
              {"signature", io::stored_config(texts, io::signature_key, path)},
              {"format 1", io::was_format_1(texts) || texts.find_text(format_1_key) != nullptr}};
    if (!header["run"].contains("samples"))
      fail<InputError>("{}: the file is damaged, or is not a checkpoint", path);
  }
  return config_from_json(dist::broadcast_text(ranks, to_json(header)), path);
}

bool began_in_format_1(const Config& header) { return header.get<bool>("format 1", false); }

Callback format_1_marker() {
  return {.on_save = [](Archive& archive) { archive.set_text(format_1_key, "true"); },
          .is_passive = true};
}

}  // namespace glia::job
