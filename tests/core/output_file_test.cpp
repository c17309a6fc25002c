// What becomes of a file that Glia replaces.
#include "core/output_file.hpp"

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <pthread.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace glia::test {
namespace {

namespace fs = std::filesystem;

TEST(OutputFile, KeepsThePermissionsOfTheFileThatItReplaces) {
  const Scratch scratch;
  const std::string path = scratch.write("model", "old");
  for (const int mode : {0600, 0664, 0755}) {
    fs::permissions(path, fs::perms(mode));
    io::write_file(path, {"new"});
    EXPECT_EQ(fs::status(path).permissions(), fs::perms(mode));
    EXPECT_EQ(contents(path), "new");
  }
}

TEST(OutputFile, RefusesAFileThatIsReadOnly) {
  const Scratch scratch;
  const std::string path = scratch.write("model", "old");
  fs::permissions(path, fs::perms(0444));
  EXPECT_TRUE(fails([&] { io::write_file(path, {"new"}); }, {path, "read-only"}));
  EXPECT_EQ(contents(path), "old");
  EXPECT_EQ(scratch.list(), std::vector<std::string>{"model"});
}

TEST(OutputFile, FollowsLinksToAFileThatDoesNotExistYet) {
  const Scratch scratch;
  fs::create_directory(scratch.path("store"));
  fs::create_symlink("model", scratch.path("store/latest"));
  fs::create_symlink("store/latest", scratch.path("link"));
  io::write_file(scratch.path("link"), {"new"});
  EXPECT_TRUE(fs::is_symlink(scratch.path("link")) && fs::is_symlink(scratch.path("store/latest")));
  EXPECT_EQ(contents(scratch.path("store/model")), "new");

  fs::create_symlink("loop", scratch.path("loop"));
  EXPECT_TRUE(fails([&] { io::write_file(scratch.path("loop"), {"new"}); }, {"symbolic links"}));
}

TEST(OutputFile, TakesTheLongestName) {
  const Scratch scratch;
  for (const int length : {249, 255}) {
    const std::string path = scratch.path(std::string(length, 'm'));
    io::write_file(path, {"new"});
    EXPECT_EQ(contents(path), "new");
  }
}

TEST(OutputFile, NeedsNoWorkingFolderForAnAbsolutePath) {
  const Scratch scratch;
  const fs::path before = fs::current_path();
  fs::create_directory(scratch.path("gone"));
  fs::current_path(scratch.path("gone"));
  fs::remove(scratch.path("gone"));
  EXPECT_NO_THROW(io::write_file(scratch.path("model"), {"new"}));
  EXPECT_TRUE(fails([] { io::write_file("model", {"new"}); }, {"model", "No such file"}));
  fs::current_path(before);
  EXPECT_EQ(contents(scratch.path("model")), "new");
}

TEST(OutputFile, GoesOnAfterSignalsWhoseHandlerDoesNotRestart) {
  const Scratch scratch;
  const std::string path = scratch.path("pipe"), bytes(1 << 20, 'x');
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  struct sigaction interrupting {
  }, before{};
  interrupting.sa_handler = [](int) {};
  sigaction(SIGUSR2, &interrupting, &before);
  std::size_t received = 0;
  std::jthread reader([&, writer = pthread_self()] {
    const auto interrupt = [&] {
      for (int i = 0; i < 5; ++i) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        pthread_kill(writer, SIGUSR2);
      }
    };
    interrupt();  // While the writer waits to open the pipe, and then while the pipe is full.
    std::FILE* const pipe = std::fopen(path.c_str(), "r");
    interrupt();
    std::string all(bytes.size(), '\0');
    received = std::fread(all.data(), 1, all.size(), pipe);
    std::fclose(pipe);
  });
  io::write_file(path, {bytes});
  reader.join();
  sigaction(SIGUSR2, &before, nullptr);
  EXPECT_EQ(received, bytes.size());
}

}  // namespace
}  // namespace glia::test
