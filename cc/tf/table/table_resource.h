#ifndef CC_TF_TABLE_TABLE_RESOURCE_H_
#define CC_TF_TABLE_TABLE_RESOURCE_H_

#include <functional>
#include <memory>

#include "cc/base/snapshot.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/table/table.h"
#include "cc/tf/common/graph_nodes.h"
#include "cc/tf/common/kernel.h"
#include "cc/tf/common/usage.h"
#include "tensorflow/core/framework/lookup_interface.h"

namespace ckpt {

// Adds the node that fills `table` in another process.
using AddInitializer =
    std::function<StatusOr<Node*>(GraphDefBuilder*, Node* table)>;

// What an initializer read, and how to build a table of it.
struct TableContents {
  TableRows rows;
  Column ignored_keys;
  OnDuplicate on_duplicate = OnDuplicate::kError;
  AddInitializer recipe;
  // Where both keys and values are tensors of a checkpoint.
  CheckpointPtr checkpoint;
  std::string keys_name;
};

// Takes the rows out of `contents`.
inline StatusOr<std::unique_ptr<const Table>> BuildTable(
    TableContents& contents, const Workers& workers,
    const std::string& spill_directory = "") {
  return Table::Build(std::move(contents.rows), contents.ignored_keys,
                      contents.on_duplicate, workers, spill_directory);
}

using ReadContents = absl::FunctionRef<StatusOr<TableContents>()>;

// Our table behind TensorFlow's lookup interface. It is not an
// InitializableLookupTable, since that class fixes values to be scalars.
// Look-ups take no lock.
class TableResource : public tensorflow::lookup::LookupInterface,
                      public Versioned,
                      public Counted {
 public:
  struct Filled {
    std::unique_ptr<const Table> table;
    // Null where the table travels by value.
    AddInitializer recipe;
    // Set where the values stay in it, and every row is in the table.
    CheckpointPtr checkpoint;
    std::string keys_name;
  };

  TableResource(DataType key_dtype, DataType value_dtype,
                tensorflow::PartialTensorShape value_shape,
                std::string spill_directory)
      : key_dtype_(key_dtype),
        value_dtype_(value_dtype),
        declared_shape_(std::move(value_shape)),
        spill_directory_(std::move(spill_directory)) {}

  const std::string& spill_directory() const { return spill_directory_; }

  // Calls `read` unless the table is filled. After an error it is still empty.
  Status Initialize(const Workers& workers, ReadContents read);

  // FailedPrecondition until it is filled.
  StatusOr<std::shared_ptr<const Table>> Get() const;

  Snapshot<Filled>& snapshot() { return snapshot_; }
  int64_t version() const override { return snapshot_.version(); }

  Status Find(OpKernelContext* ctx, const Tensor& keys, Tensor* values,
              const Tensor& fallback) override;
  Status Insert(OpKernelContext*, const Tensor&, const Tensor&) override {
    return Immutable();
  }
  Status Remove(OpKernelContext*, const Tensor&) override {
    return Immutable();
  }
  Status ExportValues(OpKernelContext* ctx) override;
  Status ImportValues(OpKernelContext* ctx, const Tensor& keys,
                      const Tensor& values) override;
  Status CheckKeyAndValueTensorsForImport(const Tensor& keys,
                                          const Tensor& values) override {
    return CheckKeyAndValueTypes(keys, values);
  }

  size_t size() const override;
  DataType key_dtype() const override { return key_dtype_; }
  DataType value_dtype() const override { return value_dtype_; }
  TensorShape key_shape() const override { return TensorShape(); }
  TensorShape value_shape() const override;
  int64_t MemoryUsed() const override;
  Status AsGraphDef(GraphDefBuilder* builder, Node** out) const override;

 private:
  StatusOr<std::shared_ptr<const Filled>> Build(TableContents contents,
                                                const Workers& workers) const;

  static Status Immutable() {
    return absl::UnimplementedError("a StaticHashTable cannot be changed");
  }

  const DataType key_dtype_;
  const DataType value_dtype_;
  const tensorflow::PartialTensorShape declared_shape_;
  const std::string spill_directory_;
  Snapshot<Filled> snapshot_;
};

// The table behind an input, which must be ours.
StatusOr<RefCountPtr<TableResource>> TableInput(OpKernelContext* ctx,
                                                int input = 0);

// Where the sources of the table at input 0 spill to. Empty for most, and for
// stock's.
std::string SpillDirectoryOf(OpKernelContext* ctx);

// Looks up `keys` into `values`, after checking all three tensors.
Status FindTensors(const Table& table, const Tensor& keys,
                   const Tensor& fallback, Tensor& values,
                   const Counted& counted, const Workers& workers);

// The next `count` entries, as Table::Export gives them.
StatusOr<std::pair<Tensor, Tensor>> ExportTensors(const Table& table,
                                                  int64_t& cursor,
                                                  int64_t count,
                                                  const Workers& workers);

// `table`, once `initializer` has run.
Node* AddInitialized(GraphDefBuilder* builder, Node* table, Node* initializer);

// Collects rows from pairs of tensors, where the keys' shape starts the
// values'.
class TensorRows {
 public:
  TensorRows(DataType key_dtype, DataType value_dtype,
             const std::string& spill_directory = "")
      : keys_(key_dtype, spill_directory),
        values_(value_dtype, spill_directory) {}

  Status Add(const Tensor& keys, const Tensor& values, const Workers& workers);
  TableContents Finish(std::string source) &&;

 private:
  Column keys_;
  Column values_;
  std::optional<Dims> value_shape_;
};

}  // namespace ckpt

#endif  // CC_TF_TABLE_TABLE_RESOURCE_H_
