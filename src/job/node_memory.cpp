#include "job/node_memory.hpp"

#include "core/descriptor.hpp"
#include "dist/agreement.hpp"
#include "io/array_writer.hpp"

#include <glia/ops/creation.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace glia::job {
namespace {

/// The least limit of this process' cgroups, of either version, and of those that hold them.
double cgroup_memory() {
  double least = INFINITY;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":memory:") == std::string::npos) continue;
    const std::string root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    const char* name = is_unified ? "memory.max" : "memory.limit_in_bytes";
    for (std::filesystem::path group = line.substr(line.find(":/") + 1);;
         group = group.parent_path()) {
      if (double limit = 0; std::ifstream(root / group.relative_path() / name) >> limit)
        least = std::min(least, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return least;
}

/// Infinite if it is unset or 0, which is Slurm's word for no limit.
double slurm_number(const char* name) {
  const char* text = std::getenv(name);
  const double number = text != nullptr ? std::strtod(text, nullptr) : 0;
  return number > 0 ? number : INFINITY;
}

/// An NPY file in memory, which all ranks of a node have open. It has no name to leave behind.
class NodeCopy {
 public:
  explicit NodeCopy(const dist::Communicator& node) {
    if (node.is_root()) descriptor_ = memfd_create("glia", MFD_CLOEXEC);
    const std::string roots = dist::broadcast_text(node, path());
    if (!node.is_root()) descriptor_ = open(roots.c_str(), O_RDWR | O_CLOEXEC);
    // In a container of its own, that path may lead a rank to another file.
    const std::string own = identity();
    is_shared =
        !dist::is_true_anywhere(node, dist::broadcast_text(node, own) != own || own.empty());
  }
  ~NodeCopy() { close(descriptor_); }
  NodeCopy(const NodeCopy&) = delete;
  NodeCopy& operator=(const NodeCopy&) = delete;

  /// Each rank unpacks its share of the runs.
  void fill(const Column& column, const dist::Communicator& node) {
    const io::SampleArray& source = *column.stored;
    const auto write = [&](std::int64_t offset, std::span<const std::byte> bytes) {
      if (const char* cause = write_at(descriptor_, offset, bytes))
        fail("{}: cannot unpack it into memory: {}", column.origin(), cause);
    };
    const std::string header = io::npy_header({source.shape(), source.dtype()});
    if (node.is_root()) write(0, std::as_bytes(std::span(header)));
    const std::int64_t length = io::samples_per_read(source.sample_bytes(), source.chunk());
    int turn = 0;
    for (const io::Run& run : io::cut_into({0, source.shape()[0]}, length)) {
      if (turn++ % node.size() != node.rank()) continue;
      const View<const std::byte> bytes = source.read(run).read<std::byte>();
      write(std::ssize(header) + run.first * source.sample_bytes(), bytes.span());
    }
    node.barrier();
    const io::FileSet files(path(), {path()}, {});
    samples.emplace(files, files.find(""), Names());
  }

  bool is_shared = false;
  std::optional<io::SampleArray> samples;

 private:
  std::string path() const { return fmt::format("/proc/{}/fd/{}", getpid(), descriptor_); }

  std::string identity() const {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) return "";
    return fmt::format("{} {}", status.st_dev, status.st_ino);
  }

  int descriptor_ = -1;
};

}  // namespace

double node_memory() {
  const double megabytes =
      std::min(slurm_number("SLURM_MEM_PER_NODE"),
               slurm_number("SLURM_MEM_PER_CPU") * slurm_number("SLURM_CPUS_ON_NODE"));
  const double machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min({machine, cgroup_memory(), megabytes * (1 << 20)});
}

void unpack(Column& column) {
  if (!column.stored || column.ranks.size() == 1) return column.load();
  if (!dist::is_true_anywhere(column.ranks, !column.stored->has_cheap_rows())) return;
  // A rank's own copy is faster to read, and a small one hardly counts.
  constexpr std::int64_t least_bytes = 4 << 20;
  const std::int64_t bytes = column.stored->sample_bytes() * column.shape()[0];
  if (bytes < least_bytes || column.stored->dtype() == DType::bfloat16) return column.load();
  // Ranks that were given other files must find out that their data differ.
  const auto file = static_cast<int>(std::hash<std::string>()(column.first_file) % INT_MAX);
  const dist::Communicator node = column.ranks.split_by_node().split(file);
  const auto copy = std::make_shared<NodeCopy>(node);
  const bool is_possible = copy->is_shared && !exceeds_file_size_limit(2 * bytes);
  if (dist::is_true_anywhere(column.ranks, !is_possible)) return column.load();
  copy->fill(column, node);
  column.stored = {copy, &*copy->samples};
}

}  // namespace glia::job
