#include "core/output_file.hpp"
#include "io/checksum.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"
#include "io/json.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"

#include <algorithm>

namespace glia {
namespace {

constexpr std::string_view metadata_key = "__metadata__";
constexpr std::string_view format_version = "2";
constexpr std::size_t length_size = 8;
/// The format's own limit.
constexpr std::uint64_t max_json_size = 100'000'000;

/// A tensor as the header describes it. Its offsets count from the end of the header.
struct Entry {
  std::string name;
  const io::Encoding* encoding;
  Shape shape;
  Shape offsets;
};

Entry read_entry(const io::Source& source, const std::string& name, const io::Json& json) {
  const auto integers = [&](const char* key) {
    const auto is_integer = [](const io::Json& item) { return item.is_number_integer(); };
    if (!json.contains(key) || !json[key].is_array() ||
        !std::all_of(json[key].begin(), json[key].end(), is_integer)) {
      source.refuse("the header is damaged: '{}' has no valid {}", name, key);
    }
    return Shape(json[key].get<std::vector<std::int64_t>>());
  };
  Entry entry{name, nullptr, integers("shape"), integers("data_offsets")};
  const io::Json dtype = json.value("dtype", io::Json());
  if (dtype.is_string()) entry.encoding = io::safetensors_encoding(dtype.get<std::string>());
  if (entry.encoding == nullptr) {
    source.refuse("'{}' has the dtype {}, which is not supported", name, dtype.dump());
  }
  const std::uint64_t size = io::stored_size(source.name(), {entry.shape, entry.encoding});
  if (entry.offsets.size() != 2 || entry.offsets[0] < 0 ||
      entry.offsets[0] + size != entry.offsets[1]) {
    source.refuse("the header is damaged: '{}' takes {} bytes, but its offsets are {}", name, size,
                  entry.offsets);
  }
  return entry;
}

void read_texts(const io::Source& source, const io::Json& metadata, Archive& archive) {
  for (const auto& item : metadata.items()) {
    if (!item.value().is_string()) source.refuse("the metadata '{}' is not text", item.key());
    const auto& text = item.value().get_ref<const std::string&>();
    const bool is_version = item.key() == io::version_key;
    if (is_version && text != "1" && text != format_version) {
      source.refuse("the file has format version {}, and this Glia reads up to {}; update Glia",
                    text, format_version);
    }
    // The formats differ only in how they describe a model.
    if (!is_version || (text != format_version && metadata.contains(io::architecture_key))) {
      archive.texts.emplace_back(item.key(), text);
    }
  }
}

/// A model of format 1 that has not been migrated stays one.
std::string describe_texts(const Archive& archive) {
  auto texts = archive.texts;
  std::ranges::sort(texts);
  const std::string* older = archive.find_text(io::version_key);
  if (older != nullptr && *older != "1") fail("save: the text '{}' is Glia's own", io::version_key);
  std::string json = fmt::format(R"("{}":{{"{}":"{}")", metadata_key, io::version_key,
                                 older != nullptr ? *older : format_version);
  for (const auto& [name, text] : texts) {
    if (name == io::version_key) continue;
    json += fmt::format(",{}:{}", io::json_string(name), io::json_string(text));
  }
  return json + '}';
}

}  // namespace

Archive io::read_safetensors(Source& source, const ElementReader& elements) {
  const std::uint64_t header_size = read_unsigned(source, length_size);
  if (header_size > max_json_size) {
    source.refuse("the header takes {} bytes; the limit is {}", header_size, max_json_size);
  }
  const Json header =
      parse_json(source.read(header_size, "the header"), source.name() + ": the header");

  Archive archive;
  const Json metadata = header.value(metadata_key, Json());
  read_texts(source, metadata, archive);
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() != metadata_key) entries.push_back(read_entry(source, item.key(), item.value()));
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair(entry.offsets[0], entry.offsets[1]);
  });

  std::int64_t position = 0;
  for (const Entry& entry : entries) {
    if (entry.offsets[0] != position) {
      source.refuse(
          "the header is damaged: '{}' starts at byte {}, not where the data go on, at {}",
          entry.name, entry.offsets[0], position);
    }
    archive.tensors.set(entry.name, elements(source, {entry.shape, entry.encoding}));
    position = entry.offsets[1];
  }
  source.expect_end();
  return archive;
}

void Archive::set_text(std::string_view name, std::string text) {
  std::erase_if(texts, [&](const auto& entry) { return entry.first == name; });
  texts.emplace_back(name, std::move(text));
}

const std::string* Archive::find_text(std::string_view name) const {
  const auto found = std::ranges::find_if(texts, [&](auto& entry) { return entry.first == name; });
  return found == texts.end() ? nullptr : &found->second;
}

void io::save_fetching(Archive archive, const std::string& path, const Fetch& fetch) {
  if (archive.find_text(checksum_key) == nullptr) add_checksum(archive, fetch);
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::vector<TensorMap::Entry> tensors(archive.tensors.begin(), archive.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& entry) { return size_of(entry.second.dtype()); });

  std::string header = '{' + describe_texts(archive);
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name == metadata_key) fail("save: a tensor cannot be called '{}'", name);
    const std::size_t end = offset + tensor.numel() * size_of(tensor.dtype());
    header += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                          io::json_string(name), io::encoding_of(tensor.dtype()).safetensors,
                          tensor.shape(), offset, end);
    offset = end;
  }
  header += '}';
  header.append(-header.size() % length_size, ' ');

  io::OutputFile file(path);
  file.write(io::little_endian(header.size(), length_size) + header);
  // One at a time, since together they may exceed the memory budget.
  for (const TensorMap::Entry& entry : tensors) {
    file.write(as_text(fetched(entry, fetch).read<std::byte>().span()));
  }
  file.commit();
}

void save(const Archive& archive, const std::string& path) { io::save_fetching(archive, path, {}); }

void save(const TensorMap& tensors, const std::string& path) { save(Archive{tensors}, path); }

Archive io::read_archive(Source& source) {
  const Format format = detect_format(source);
  if (format != Format::safetensors && format != Format::onnx)
    source.refuse("this is not safetensors or ONNX");
  return read_contents(source, format, read_elements);
}

Archive io::read_checked_archive(Source& source) {
  Archive archive = read_archive(source);
  if (archive.find_text(checksum_key) != nullptr) remove_checksum(archive, source.name());
  return archive;
}

Archive load_archive(const std::string& path) {
  io::InputFile file(path);
  return io::read_checked_archive(file);
}

}  // namespace glia
