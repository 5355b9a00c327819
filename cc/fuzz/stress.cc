// Runs the core for the sanitizers, on the directory that seeds.py wrote: every
// fuzz target on its seeds and on seeded mutations of them, and then many
// threads on one open checkpoint of each format.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <mutex>
#include <random>
#include <thread>

#include "cc/formats/tensorflow/v2_writer.h"
#include "cc/fuzz/changing.h"
#include "cc/fuzz/targets.h"
#include "cc/table/checkpoint_source.h"
#include "cc/table/packed_writer.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

// Plain threads, whose hand-overs TSan can see, unlike TensorFlow's pool.
class Helpers {
 public:
  ~Helpers() {
    for (std::thread& thread : threads_) thread.join();
  }

  Workers workers() {
    return Workers(3, [this](std::function<void()> work) {
      std::lock_guard lock(mutex_);
      threads_.emplace_back(std::move(work));
    });
  }

 private:
  std::mutex mutex_;
  std::vector<std::thread> threads_;
};

Status RunSeeds(const fs::path& directory, const std::string& target) {
  std::mt19937 random(0);
  int runs = 0, parsed = 0;
  for (const auto& file : fs::directory_iterator(directory / target)) {
    std::ifstream stream(file.path(), std::ios::binary);
    const std::string seed(std::istreambuf_iterator<char>(stream), {});
    for (int changes = 0; changes < (seed.size() < 10000 ? 300 : 2);
         ++changes, ++runs) {
      std::string input = seed;
      for (int i = 0; i < changes % 4; ++i)
        input[random() % input.size()] ^= 1 << random() % 8;
      Helpers helpers;
      parsed += RunTarget(target, input, directory, helpers.workers());
    }
  }
  std::cout << target << ": " << parsed << " of " << runs << " inputs parsed\n";
  return parsed > 0 ? OkStatus() : DataLoss("no seed of ", target, " parses");
}

// In these checkpoints, row i of "values" is filled with i.
Status UseEverything(const CheckpointPtr& checkpoint, const std::string& prefix,
                     const Workers& workers) {
  TF_ASSIGN_OR_RETURN(TableRows rows, ReadCheckpointRows(checkpoint, "keys",
                                                         "values", workers));
  const Column none(rows.keys.dtype());
  TF_ASSIGN_OR_RETURN(
      const auto table,
      Table::Build(std::move(rows), none, OnDuplicate::kFirst, workers));
  const int64_t count = table->size(), width = table->values().width();
  Elements keys(table->key_dtype());
  std::vector<int32_t> found(count * width);
  const int32_t fallback = -1;
  int64_t cursor = 0;
  TF_RETURN_IF_ERROR(
      table->Export(cursor, count, keys.Resize(count), nullptr, workers));
  TF_RETURN_IF_ERROR(table->Find(keys.Resize(count), count, &fallback, 1,
                                 found.data(), workers));
  for (int64_t i = 0; i < count * width; ++i) {
    if (found[i] != i / width) return DataLoss("row ", i / width, " is wrong");
  }
  TF_RETURN_IF_ERROR(checkpoint->Fingerprint().status());
  TF_RETURN_IF_ERROR(checkpoint->Verify(workers));
  if (checkpoint->Contains("absent").value_or(true))
    return DataLoss("found a tensor that is absent");
  return WritePacked(prefix, &table->index(), table->values(), {}, workers)
      .status();
}

Status Run(const fs::path& directory) {
  for (const std::string& target : TargetNames())
    TF_RETURN_IF_ERROR(RunSeeds(directory, target));
  for (const auto& format : fs::directory_iterator(directory / "shared")) {
    for (const bool mmap : {true, false}) {
      TF_ASSIGN_OR_RETURN(
          const CheckpointPtr checkpoint,
          Checkpoint::Open(format.path().string(), {/*verify=*/true, mmap}));
      Helpers helpers;
      const Workers workers = helpers.workers();
      TF_RETURN_IF_ERROR(workers.ForEach(3, [&](int64_t i) {
        return UseEverything(checkpoint, directory / absl::StrCat("copy", i),
                             workers);
      }));
    }
    std::cout << "threads: " << format.path().filename().string() << "\n";
  }
  TF_RETURN_IF_ERROR(ReloadUnderLoad(directory, Workers().Waiting(3)));
  return TrainUnderLoad(directory, Workers().Waiting(3));
}

}  // namespace
}  // namespace ckpt

int main(int argc, char** argv) {
  std::cout << std::unitbuf;
  const absl::Status status =
      argc == 2 ? ckpt::Run(argv[1])
                : ckpt::InvalidArgument("usage: stress DIRECTORY");
  std::cout << status << "\n";
  return status.ok() ? 0 : 1;
}
