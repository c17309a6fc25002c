// NCCL among the processes of one machine, which leave each other files.
#include "cuda/emulator/emulator.hpp"

#include <fmt/format.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <vector>

struct ncclComm {
  std::string stem;
  int rank, size;
  /// The messages so far, to and from each rank.
  std::vector<int> sent = std::vector<int>(size), received = std::vector<int>(size);
  std::shared_ptr<bool> is_aborted = std::make_shared<bool>(false);
};

namespace emulator {
namespace {

void send(ncclComm& ranks, int to, const void* data, std::size_t bytes, cudaStream_t stream) {
  require(!is_capturing(stream), "ranks need not agree on what they capture");
  ++number("NCCL_MESSAGES");
  const std::string path =
      fmt::format("{}-{}-{}-{}", ranks.stem, ranks.rank, to, ranks.sent.at(to)++);
  enqueue(stream, [=] {
    std::ofstream(path + ".part").write(reinterpret_cast<const char*>(reach(data, bytes)), bytes);
    std::filesystem::rename(path + ".part", path);
    return true;
  });
}

/// `take(own, arrived)` puts it in place.
void receive(ncclComm& ranks, int from, void* data, std::size_t bytes, cudaStream_t stream,
             const std::function<void(std::byte*, const std::byte*)>& take = {}) {
  const std::string path =
      fmt::format("{}-{}-{}-{}", ranks.stem, from, ranks.rank, ranks.received.at(from)++);
  enqueue(stream, [=, is_aborted = ranks.is_aborted] {
    std::ifstream file(path);
    if (!file) return *is_aborted;
    require(std::filesystem::file_size(path) == bytes, "the ranks agree on a message's size");
    std::vector<std::byte> arrived(bytes);
    file.read(reinterpret_cast<char*>(take ? arrived.data() : reach(data, bytes)), bytes);
    if (take) take(reach(data, bytes), arrived.data());
    return std::filesystem::remove(path);
  });
}

template <class T>
ncclResult_t all_reduce(const void* own, void* result, std::size_t count, ncclRedOp_t fold,
                        ncclComm& ranks, cudaStream_t stream) {
  const auto combine = [=](std::byte* totals, const std::byte* terms) {
    T* const first = reinterpret_cast<T*>(totals);
    std::transform(
        first, first + count, reinterpret_cast<const T*>(terms), first, [=](T a, T b) -> T {
          return fold == ncclSum ? a + b : fold == ncclMin ? std::min(a, b) : std::max(a, b);
        });
  };
  for (int to = 0; to < ranks.size; ++to) send(ranks, to, own, count * sizeof(T), stream);
  receive(ranks, 0, result, count * sizeof(T), stream);
  for (int from = 1; from < ranks.size; ++from)
    receive(ranks, from, result, count * sizeof(T), stream, combine);
  return ncclSuccess;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  fmt::format_to(id->internal, "glia-nccl-{}-{}", getpid(), ++number("NCCL_IDS"));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* ranks, int size, ncclUniqueId id, int rank) {
  require_context();
  run_in_background();
  *ranks = new ncclComm{std::filesystem::temp_directory_path() / id.internal, rank, size};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t ranks) {
  const Lock lock(mutex());
  *ranks->is_aborted = true;
  delete ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*ranks*/, ncclResult_t* state) {
  return *state = ncclSuccess;
}
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }

ncclResult_t ncclAllReduce(const void* own, void* result, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t fold, ncclComm_t ranks, cudaStream_t stream) {
  const auto reduce = type == ncclFloat32   ? all_reduce<float>
                      : type == ncclFloat64 ? all_reduce<double>
                      : type == ncclInt64   ? all_reduce<std::int64_t>
                      : type == ncclInt32   ? all_reduce<std::int32_t>
                                            : all_reduce<std::uint8_t>;
  return reduce(own, result, count, fold, *ranks, stream);
}

ncclResult_t ncclBroadcast(const void* own, void* result, std::size_t bytes, ncclDataType_t type,
                           int root, ncclComm_t ranks, cudaStream_t stream) {
  for (int to = 0; to < ranks->size && ranks->rank == root; ++to)
    ncclSend(own, bytes, type, to, ranks, stream);
  return ncclRecv(result, bytes, type, root, ranks, stream);
}

ncclResult_t ncclSend(const void* data, std::size_t bytes, ncclDataType_t type, int to,
                      ncclComm_t ranks, cudaStream_t stream) {
  require(type == ncclUint8, "Glia moves bytes");
  send(*ranks, to, data, bytes, stream);
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* data, std::size_t bytes, ncclDataType_t /*type*/, int from,
                      ncclComm_t ranks, cudaStream_t stream) {
  receive(*ranks, from, data, bytes, stream);
  return ncclSuccess;
}
