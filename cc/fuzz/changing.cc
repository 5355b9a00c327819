#include "cc/fuzz/changing.h"

#include <atomic>
#include <numeric>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "cc/base/snapshot.h"
#include "cc/embedding/pool.h"
#include "cc/search/top_k.h"
#include "cc/table/checkpoint_source.h"
#include "cc/table/memory_rows.h"
#include "cc/table/packed_writer.h"
#include "cc/training/mutable_rows.h"

namespace ckpt {
namespace {

constexpr int64_t kKeys = 5000, kWidth = 19;

// Calls change(0) to change(count - 1), while two threads keep calling read().
Status BesideReaders(int count, const Workers& workers,
                     absl::FunctionRef<Status(int)> change,
                     absl::FunctionRef<Status()> read) {
  std::atomic<bool> done{false};
  return workers.ForEach(3, [&](int64_t task) {
    const absl::Cleanup stop = [&] { done = true; };
    for (int i = 0; task == 0 ? i < count : !done; ++i)
      TF_RETURN_IF_ERROR(task == 0 ? change(i) : read());
    return OkStatus();
  });
}

// Each version has its keys in another order. Key k has the value k throughout.
Status WriteVersion(const std::string& prefix, int version,
                    const Workers& workers) {
  TableRows rows{Column(tensorflow::DT_INT64)};
  Column values(tensorflow::DT_FLOAT);
  for (int64_t row = 0; row < kKeys; ++row) {
    const int64_t key = (row + 7 * version) % kKeys;
    TF_RETURN_IF_ERROR(rows.keys.Append(&key, 1));
    TF_RETURN_IF_ERROR(
        values.Append(std::vector<float>(kWidth, key).data(), kWidth));
  }
  rows.values = ColumnRows(std::move(values), kKeys, {kWidth});
  TF_ASSIGN_OR_RETURN(
      const auto table,
      Table::Build(std::move(rows), Column(tensorflow::DT_INT64),
                   OnDuplicate::kError, workers));
  return WritePacked(prefix, &table->index(), table->values(), {}, workers)
      .status();
}

StatusOr<std::shared_ptr<const Table>> OpenTable(const std::string& prefix,
                                                 const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, Checkpoint::Open(prefix));
  TF_ASSIGN_OR_RETURN(TableRows rows, ReadCheckpointRows(checkpoint, "keys",
                                                         "values", workers));
  return Table::Build(std::move(rows), Column(tensorflow::DT_INT64),
                      OnDuplicate::kError, workers);
}

std::vector<int64_t> AllKeys() {
  std::vector<int64_t> keys(kKeys);
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

}  // namespace

Status ReloadUnderLoad(const std::string& directory, const Workers& workers) {
  const std::vector<int64_t> keys = AllKeys(), splits = EvenSplits(kKeys, 1);
  Snapshot<Table> served;
  const auto reload = [&](int version) -> Status {
    TF_RETURN_IF_ERROR(WriteVersion(directory + "/served", version, workers));
    TF_ASSIGN_OR_RETURN(auto table, OpenTable(directory + "/served", workers));
    served.Replace(std::move(table));
    return OkStatus();
  };
  TF_RETURN_IF_ERROR(reload(99));
  return BesideReaders(30, workers, reload, [&] {
    const auto table = served.Take();
    std::vector<float> found(kKeys * kWidth), pooled(found.size()),
        query(kWidth, 42);
    std::vector<int64_t> rows(kKeys);
    float score = 0;
    int64_t best, best_key;
    table->index().Find(keys.data(), kKeys, rows.data());
    TF_RETURN_IF_ERROR(
        table->Find(keys.data(), kKeys, &score, 1, found.data(), workers));
    TF_RETURN_IF_ERROR(Pool<float>(table->values(), {rows, splits}, nullptr,
                                   pooled.data(), nullptr, workers));
    TF_RETURN_IF_ERROR(TopK(table->values(), {1, 1, Metric::kL2}, query.data(),
                            &score, &best, workers));
    TF_RETURN_IF_ERROR(table->KeysOf({best}, &best_key, workers));
    for (int64_t i = 0; i < kKeys * kWidth; ++i) {
      if (found[i] != i / kWidth || pooled[i] != found[i] || best_key != 42)
        return DataLoss("key ", i / kWidth, " met another key's row");
    }
    return OkStatus();
  });
}

Status TrainUnderLoad(const std::string& directory, const Workers& workers) {
  TF_RETURN_IF_ERROR(WriteVersion(directory + "/base", 1, workers));
  TF_ASSIGN_OR_RETURN(const CheckpointPtr base,
                      Checkpoint::Open(directory + "/base"));
  const TrainingOptions options{
      tensorflow::DT_INT64, kWidth, {100'000, directory}};
  TF_ASSIGN_OR_RETURN(const auto rows,
                      BaseRows::Open(base, "keys", "values", options.key_dtype,
                                     kWidth, workers));
  TF_ASSIGN_OR_RETURN(DeltaBase described, rows->Describe(workers));
  described.path = base->path();
  TF_ASSIGN_OR_RETURN(const auto table, MutableRows::Open(options, {rows}));
  const std::vector<int64_t> ids = AllKeys();
  const Keys keys{tensorflow::DT_INT64, ids.data(), kKeys};
  const std::vector<float> ones(kKeys * kWidth, 1);
  const auto step = [&](int number) -> Status {
    TF_RETURN_IF_ERROR(table->Apply({}, keys.Part(0, 100 * (number + 1)),
                                    {ones.data(), kKeys}, 1, number, workers));
    TF_RETURN_IF_ERROR(table->Remove(keys.Part(number, number + 1), workers));
    TF_RETURN_IF_ERROR(
        table->Save({}, directory + "/delta", "", described, "", workers));
    TF_ASSIGN_OR_RETURN(const CheckpointPtr delta,
                        Checkpoint::Open(directory + "/delta"));
    TF_RETURN_IF_ERROR(delta->Verify(workers));
    return table->Restore({delta->packed()->delta->parts}, rows, {}, {}, false,
                          workers);
  };
  return BesideReaders(30, workers, step, [&] {
    std::vector<float> found(ones.size());
    TF_RETURN_IF_ERROR(table->Lookup(kValues, keys, found.data(), workers));
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] != found[i / kWidth * kWidth])
        return DataLoss("half of row ", i / kWidth, " has changed");
    }
    return OkStatus();
  });
}

}  // namespace ckpt
