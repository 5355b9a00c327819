#include "cc/tf/table/fill_table.h"

#include "tensorflow/core/kernels/initializable_lookup_table.h"
#include "tensorflow/core/kernels/lookup_util.h"

namespace ckpt {
namespace {

using tensorflow::lookup::InitializableLookupTable;

// Feeds stock's table from ours in chunks. Ours has settled every duplicate and
// bad line by then, so only an interruption leaves stock's half filled.
class ChunkIterator : public InitializableLookupTable::InitTableIterator {
 public:
  // The first chunk may be empty: stock takes no chunk at all for an error.
  ChunkIterator(const Table& table, const Workers& workers)
      : table_(table), workers_(workers), remaining_(table.size()) {
    Load();
  }

  void Next() override {
    if (remaining_ == 0) {
      status_ = absl::OutOfRangeError("no more entries");
    } else if (status_ = workers_.CheckStop(); status_.ok()) {
      Load();
    }
  }
  bool Valid() const override { return status_.ok(); }
  const Tensor& keys() const override { return chunk_.first; }
  const Tensor& values() const override { return chunk_.second; }
  Status status() const override { return status_; }
  int64_t total_size() const override { return table_.size(); }

 private:
  void Load() {
    const int64_t count = std::min<int64_t>(remaining_, 4096);
    remaining_ -= count;
    auto chunk = ExportTensors(table_, cursor_, count, Workers());
    status_ = chunk.status();
    if (chunk.ok()) chunk_ = *std::move(chunk);
  }

  const Table& table_;
  const Workers& workers_;
  int64_t remaining_;
  int64_t cursor_ = 0;
  std::pair<Tensor, Tensor> chunk_;
  Status status_;
};

Status FillStockTable(InitializableLookupTable& stock, const Workers& workers,
                      ReadContents read, absl::FunctionRef<Status()> start) {
  TF_ASSIGN_OR_RETURN(TableContents contents, read());
  if (const Dims& shape = contents.rows.values->row_shape(); !shape.empty()) {
    return InvalidArgument(
        contents.rows.source, " gives values of shape ", ShapeText(shape),
        ", and stock's table holds only scalars; use ckpt.StaticHashTable");
  }
  TF_ASSIGN_OR_RETURN(const auto table, BuildTable(contents, workers));
  TF_RETURN_IF_ERROR(start());
  ChunkIterator chunks(*table, workers);
  return stock.Initialize(
      chunks,
      std::make_unique<InitializableLookupTable::InitializerSerializer>(
          [recipe = std::move(contents.recipe)](
              GraphDefBuilder* builder, Node* handle, Node** out) -> Status {
            TF_ASSIGN_OR_RETURN(*out, recipe(builder, handle));
            return OkStatus();
          }));
}

}  // namespace

Status FillTable(OpKernelContext* ctx, DataType key_dtype, DataType value_dtype,
                 const std::optional<Origin>& origin, ReadContents read) {
  TF_ASSIGN_OR_RETURN(
      const auto table,
      ResourceInput<tensorflow::lookup::LookupInterface>(ctx, 0));
  TF_RETURN_IF_ERROR(tensorflow::lookup::CheckTableDataTypes(
      *table, key_dtype, value_dtype, ctx->op_kernel().name()));
  const auto read_checked = [&]() -> StatusOr<TableContents> {
    TF_ASSIGN_OR_RETURN(TableContents contents, read());
    const TableRows& rows = contents.rows;
    if (rows.keys.dtype() != key_dtype || rows.values->dtype() != value_dtype) {
      return InvalidArgument(
          rows.source, " gives ", DtypeName(rows.keys.dtype()), " keys and ",
          DtypeName(rows.values->dtype()), " values, but the table maps ",
          DtypeName(key_dtype), " to ", DtypeName(value_dtype));
    }
    TF_ASSIGN_OR_RETURN(const auto policy,
                        Attr<std::string>(ctx, "on_duplicate"));
    contents.on_duplicate = OnDuplicateNamed(policy);
    return contents;
  };
  const Workers workers = WorkersOf(ctx);
  auto* ours = dynamic_cast<TableResource*>(table.get());
  InitializableLookupTable* stock =
      ours ? nullptr : table->GetInitializableLookupTable();
  if (ours == nullptr && stock == nullptr)
    return InvalidArgument(
        "an initializer cannot fill a mutable table, which is not "
        "initializable");

  const auto history = FillHistory::Of(*table);
  std::lock_guard lock(history->mutex);
  if (stock != nullptr ? stock->is_initialized() : ours->Get().ok()) {
    if (history->Has(origin)) return OkStatus();
    TF_ASSIGN_OR_RETURN(TableContents contents, read_checked());
    TF_ASSIGN_OR_RETURN(const auto again, BuildTable(contents, workers));
    TF_RETURN_IF_ERROR(CheckSameEntries(ctx, *table, *again));
  } else if (stock != nullptr) {
    TF_RETURN_IF_ERROR(FillStockTable(*stock, workers, read_checked, [&] {
      if (std::exchange(history->started, true) && !history->Has(origin))
        return FailedPrecondition(
            "an interrupted fill left some entries in stock's table; make a "
            "new one");
      history->origin = origin;
      return OkStatus();
    }));
  } else {
    TF_RETURN_IF_ERROR(ours->Initialize(workers, read_checked));
  }
  history->origin = origin;
  return OkStatus();
}

AddInitializer Replay(OpKernelContext* ctx, AddValue source,
                      const tensorflow::AttrValueMap& changed_attrs) {
  std::vector<Tensor> constants;
  for (int input = source ? 2 : 1; input < ctx->num_inputs(); ++input)
    constants.push_back(ctx->input(input));
  tensorflow::NodeDef def = ctx->op_kernel().def();
  for (const auto& [name, value] : changed_attrs)
    (*def.mutable_attr())[name] = value;
  return [=](GraphDefBuilder* builder, Node* table) -> StatusOr<Node*> {
    std::vector<Node*> inputs = {table};
    if (source) {
      TF_ASSIGN_OR_RETURN(inputs.emplace_back(), source(builder));
    }
    for (const Tensor& constant : constants)
      inputs.push_back(AddConstant(builder, constant));
    std::optional<GraphDefBuilder::Options> options(builder->opts());
    for (const auto& [name, value] : def.attr()) {
      if (name[0] != '_') options.emplace(options->WithAttr(name, value));
    }
    return AddNode(*options, def.op(), inputs);
  };
}

}  // namespace ckpt
