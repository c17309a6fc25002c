#include "cli/command.hpp"

#include <random>
#include <thread>

namespace glia::test {
namespace {

class Resuming : public Command {
 protected:
  /// Waits until the checkpoint is other than it was, or the process has ended.
  void await_checkpoint(pid_t process) const {
    const auto current = [&] {
      return std::filesystem::exists(scratch.path(checkpoint)) ? contents(scratch.path(checkpoint))
                                                               : "";
    };
    const std::string before = current();
    siginfo_t ended{};
    while (current() == before &&
           waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  static int stop(pid_t process, int signal) {
    int status = 0;
    kill(process, signal);
    waitpid(process, &status, 0);
    return status;
  }

  void expect_files_as_in(const std::string& folder) const {
    EXPECT_EQ(scratch.list("runs/job"), scratch.list(folder));
    for (const std::string& file : scratch.list(folder)) {
      EXPECT_TRUE(contents(scratch.path("runs/job/" + file)) ==
                  contents(scratch.path(fmt::format("{}/{}", folder, file))))
          << file;
    }
  }

  const std::string checkpoint = "runs/job/checkpoint.safetensors";
  const std::string train =
      "train job.toml --resume --set train.optimizer=adam --set train.lr=0.01 "
      "--set 'model.layers=[{type=\"linear\",out=8},\"dropout\",{type=\"linear\",out=1}]' ";
};

TEST_F(Resuming, RandomKillsChangeNoBit) {
  const std::string job =
      train + "--set checkpoint.every_steps=2 --set train.epochs=60 --set train.early_stopping=60";
  EXPECT_TRUE(has(glia(job + " --out whole").err, "nothing to resume"));
  std::mt19937 random(1);
  for (int round = 0; round < 5; ++round) {
    const pid_t process = start(job);
    await_checkpoint(process);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    stop(process, SIGKILL);
  }
  scratch.write(checkpoint + ".0123abcd.tmp", "half a checkpoint");
  EXPECT_TRUE(has(glia(job).err, "resuming from " + checkpoint));
  expect_files_as_in("whole");
}

TEST_F(Resuming, EachSignalEndsWith75AndLosesNoStep) {
  std::string steps;
  for (const int signal : {SIGTERM, SIGUSR1, SIGINT}) {
    const pid_t process = start(train + "--set train.epochs=1e8");
    await_checkpoint(process);
    EXPECT_EQ(WEXITSTATUS(stop(process, signal)), 75);
    const std::string err = contents(scratch.path(".err")), label = "by a signal after step ";
    EXPECT_TRUE(has(err, steps.empty() ? "afresh" : "after step " + steps + " of"));
    ASSERT_TRUE(has(err, label));
    steps = std::to_string(std::stoll(err.substr(err.find(label) + label.size())));
    EXPECT_EQ(contents(scratch.path(".out")), "");
  }
  const std::string longer =
      fmt::format("{}--set train.epochs={}", train, std::stoll(steps) / 3 + 2);
  EXPECT_EQ(output_of(longer), output_of(longer + " --out whole"));
  expect_files_as_in("whole");
}

TEST_F(Resuming, AFinishedRunIsCompletedOrExtended) {
  const std::string result = output_of(train);
  std::filesystem::remove(scratch.path(model));
  EXPECT_EQ(output_of(train), result);
  EXPECT_EQ(output_of("predict " + checkpoint + " data.csv"),
            output_of("predict " + model + " data.csv"));
  output_of(train + "--set train.epochs=25");
  output_of(train + "--set train.epochs=25 --out whole");
  expect_files_as_in("whole");
}

TEST_F(Resuming, AChangedJobIsRefusedAndNothingIsLost) {
  output_of(train);
  std::filesystem::copy(scratch.path("runs/job"), scratch.path("before"));
  EXPECT_TRUE(refused(train + "--set model.layers.0.out=9", "out was 8, and is now 9"));
  EXPECT_TRUE(refused(train + "--set train.lr=0.1", "optimizer.lr was 0.01"));
  EXPECT_TRUE(refused(train + "--set data.normalize=minmax", "data.normalize.a was"));
  EXPECT_TRUE(refused(train + "--set validation.split=tail", "validation.split was"));
  EXPECT_TRUE(refused(train + "--set data.stream=true", "streaming was"));
  std::string table = contents(scratch.path("data.csv"));
  scratch.write("moved.csv", table);
  scratch.write("data.csv", table.replace(table.find("1050"), 4, "1051"));
  EXPECT_TRUE(refused(train, "data.target.pressure.checksum was"));
  expect_files_as_in("before");
  output_of(train + "--set data.file=moved.csv --set train.epochs=21");

  std::filesystem::remove(scratch.path(checkpoint));
  EXPECT_TRUE(refused(train, "the model of another job"));
}

TEST_F(Resuming, AnotherNormalisationInTheStartingModelIsRefused) {
  output_of("train job.toml --out first");
  output_of("train job.toml --out second --set validation.fraction=0.5");
  const std::string job = "train job.toml --resume --set model.from=";
  output_of(job + "first/model.safetensors");
  output_of(job + "first/model.safetensors --set train.epochs=21");
  EXPECT_TRUE(refused(job + "second/model.safetensors --set train.epochs=22",
                      "stored normalisation.inputs.shift was"));
}

TEST_F(Resuming, TheOrderOfSamplesOutlastsAChangeOfBudget) {
  write_npy(scratch.path("x.npy"), randn({4000, 40}));
  write_npy(scratch.path("y.npy"), randn({4000}));
  const std::string job =
      train + R"(--set 'data={inputs="x.npy",targets="y.npy"}' --set train.epochs=1 )";
  const std::string budget = "--set memory.host_budget=4MB ";
  EXPECT_TRUE(has(glia(job + budget + "--set train.steps=50").err, "streamed"));
  EXPECT_EQ(output_of(job), output_of(job + budget + "--out whole"));
}

/// The fixture was written by `glia train` of version 0.1, after 7 steps. It is never to be written
/// again.
TEST_F(Resuming, ACheckpointOfFormatVersion1StillResumes) {
  std::filesystem::create_directories(scratch.path("runs/job"));
  std::filesystem::copy("fixtures/checkpoint1.safetensors", scratch.path(checkpoint));
  const std::string job = train + "--set train.epochs=5 --set train.early_stopping=9";
  EXPECT_TRUE(has(glia(job).err, "after step 7 of 15"));
  // What an unbroken run gave when it was saved.
  EXPECT_TRUE(holds(metrics().numbers("val_loss"),
                    {0.789969385, 0.530543506, 0.323532045, 0.176015571, 0.079442114}, 1e-5));
}

}  // namespace
}  // namespace glia::test
