#include "cc/tf/table/table_resource.h"

#include "cc/tf/table/refill.h"

namespace ckpt {
namespace {

// Up to this size, a table in memory travels inside the graph, and so needs no
// file on the other side.
constexpr int64_t kMaxInlinedBytes = 256 << 20;

Status NotInitialized() {
  return FailedPrecondition(
      "the table is not initialized; in a v1 Session, run tables_initializer() "
      "first");
}

Status CheckPairTypes(const Tensor& keys, const Tensor& values,
                      DataType key_dtype, DataType value_dtype) {
  if (keys.dtype() == key_dtype && values.dtype() == value_dtype)
    return OkStatus();
  return InvalidArgument("found ", DtypeName(keys.dtype()), " keys and ",
                         DtypeName(values.dtype()),
                         " values, but the table maps ", DtypeName(key_dtype),
                         " to ", DtypeName(value_dtype));
}

}  // namespace

Status TableResource::Initialize(const Workers& workers, ReadContents read) {
  return snapshot_
      .Initialize([&]() -> StatusOr<std::shared_ptr<const Filled>> {
        TF_ASSIGN_OR_RETURN(TableContents contents, read());
        return Build(std::move(contents), workers);
      })
      .status();
}

StatusOr<std::shared_ptr<const TableResource::Filled>> TableResource::Build(
    TableContents contents, const Workers& workers) const {
  TableRows& rows = contents.rows;
  // A source without rows may not know how wide its values would be.
  if (rows.values->rows() == 0 && declared_shape_.IsFullyDefined()) {
    const auto dims = declared_shape_.dim_sizes();
    rows.values =
        ColumnRows(Column(value_dtype_), 0, Dims(dims.begin(), dims.end()));
  }
  if (!declared_shape_.IsCompatibleWith(
          tensorflow::PartialTensorShape(rows.values->row_shape()))) {
    return InvalidArgument(rows.source, " gives values of shape ",
                           ShapeText(rows.values->row_shape()),
                           ", but the table or its default value has shape ",
                           declared_shape_.DebugString());
  }
  auto filled = std::make_shared<Filled>();
  TF_ASSIGN_OR_RETURN(filled->table,
                      BuildTable(contents, workers, spill_directory_));
  if (filled->table->has_vectors_on_disk() ||
      filled->table->memory_bytes() > kMaxInlinedBytes)
    filled->recipe = std::move(contents.recipe);
  if (filled->table->has_vectors_on_disk() &&
      filled->table->size() == filled->table->source_rows()) {
    filled->checkpoint = std::move(contents.checkpoint);
    filled->keys_name = std::move(contents.keys_name);
  }
  return filled;
}

StatusOr<std::shared_ptr<const Table>> TableResource::Get() const {
  const auto filled = snapshot_.Take();
  if (filled == nullptr) return NotInitialized();
  return std::shared_ptr<const Table>(filled, filled->table.get());
}

size_t TableResource::size() const {
  const auto filled = snapshot_.Take();
  return filled ? filled->table->size() : 0;
}

int64_t TableResource::MemoryUsed() const {
  const auto filled = snapshot_.Take();
  return filled ? filled->table->memory_bytes() : 0;
}

TensorShape TableResource::value_shape() const {
  if (const auto filled = snapshot_.Take())
    return TensorShape(filled->table->values().row_shape());
  TensorShape shape;
  declared_shape_.AsTensorShape(&shape);
  return shape;
}

Status TableResource::Find(OpKernelContext* ctx, const Tensor& keys,
                           Tensor* values, const Tensor& fallback) {
  TF_ASSIGN_OR_RETURN(const auto table, Get());
  // Stock's kernel asked for value_shape() before this snapshot was taken.
  if (values->NumElements() != keys.NumElements() * table->values().width())
    return FailedPrecondition("the table was initialized during the look-up");
  return FindTensors(*table, keys, fallback, *values, *this, WorkersOf(ctx));
}

Status TableResource::ExportValues(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto table, Get());
  if (ctx->expected_output_dtype(0) != key_dtype_ ||
      ctx->expected_output_dtype(1) != value_dtype_) {
    return InvalidArgument("the table maps ", DtypeName(key_dtype_), " to ",
                           DtypeName(value_dtype_));
  }
  int64_t cursor = 0;
  TF_ASSIGN_OR_RETURN(
      const auto entries,
      ExportTensors(*table, cursor, table->size(), WorkersOf(ctx)));
  ctx->set_output(0, entries.first);
  ctx->set_output(1, entries.second);
  return OkStatus();
}

Status TableResource::ImportValues(OpKernelContext* ctx, const Tensor& keys,
                                   const Tensor& values) {
  const Workers workers = WorkersOf(ctx);
  TensorRows rows(key_dtype_, value_dtype_);
  TF_RETURN_IF_ERROR(rows.Add(keys, values, workers));
  TableContents contents = std::move(rows).Finish("the imported tensors");
  const auto history = FillHistory::Of(*this);
  std::lock_guard lock(history->mutex);
  if (!Get().ok())
    return Initialize(workers, [&] { return std::move(contents); });
  TF_ASSIGN_OR_RETURN(const auto again, BuildTable(contents, workers));
  return CheckSameEntries(ctx, *this, *again);
}

Status TableResource::AsGraphDef(GraphDefBuilder* builder, Node** out) const {
  const auto filled = snapshot_.Take();
  if (filled == nullptr) return NotInitialized();
  const Table* table = filled->table.get();
  Node* handle = AddNode(
      builder->opts()
          .WithAttr("key_dtype", key_dtype_)
          .WithAttr("value_dtype", value_dtype_)
          .WithAttr("value_shape", TensorShape(table->values().row_shape())),
      "Ckpt>Table", {});
  Node* initializer;
  if (filled->recipe) {
    TF_ASSIGN_OR_RETURN(initializer, filled->recipe(builder, handle));
  } else {
    if (table->memory_bytes() > INT32_MAX)
      return PastLimit("a table of ", table->memory_bytes(),
                       " bytes cannot travel in a graph; fill it from a "
                       "checkpoint or a text file");
    int64_t cursor = 0;
    TF_ASSIGN_OR_RETURN(
        const auto entries,
        ExportTensors(*table, cursor, table->size(), Workers()));
    initializer = AddNode(builder->opts(), "LookupTableImportV2",
                          {handle, AddConstant(builder, entries.first),
                           AddConstant(builder, entries.second)});
  }
  *out = AddInitialized(builder, handle, initializer);
  return OkStatus();
}

StatusOr<RefCountPtr<TableResource>> TableInput(OpKernelContext* ctx,
                                                int input) {
  TF_ASSIGN_OR_RETURN(
      auto table,
      ResourceInput<tensorflow::lookup::LookupInterface>(ctx, input));
  if (dynamic_cast<TableResource*>(table.get()) == nullptr)
    return InvalidArgument(ctx->op_kernel().type_string(),
                           " needs a ckpt.StaticHashTable");
  return RefCountPtr<TableResource>(
      static_cast<TableResource*>(table.release()));
}

std::string SpillDirectoryOf(OpKernelContext* ctx) {
  const auto table = TableInput(ctx);
  return table.ok() ? (*table)->spill_directory() : "";
}

Status FindTensors(const Table& table, const Tensor& keys,
                   const Tensor& fallback, Tensor& values,
                   const Counted& counted, const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckPairTypes(keys, fallback, table.key_dtype(),
                                    table.values().dtype()));
  TF_RETURN_IF_ERROR(CheckFallback(fallback, values.shape()));
  std::atomic<int64_t> misses{0};
  TF_RETURN_IF_ERROR(table.Find(keys.data(), keys.NumElements(),
                                fallback.data(), fallback.NumElements(),
                                values.data(), workers, &misses));
  counted.Count(keys.NumElements(), misses);
  return OkStatus();
}

StatusOr<std::pair<Tensor, Tensor>> ExportTensors(const Table& table,
                                                  int64_t& cursor,
                                                  int64_t count,
                                                  const Workers& workers) {
  Dims shape = table.values().row_shape();
  shape.insert(shape.begin(), count);
  TF_ASSIGN_OR_RETURN(Tensor keys, AllocateTensor(table.key_dtype(), {count}));
  TF_ASSIGN_OR_RETURN(Tensor values,
                      AllocateTensor(table.values().dtype(), shape));
  TF_RETURN_IF_ERROR(
      table.Export(cursor, count, keys.data(), values.data(), workers));
  return std::pair(std::move(keys), std::move(values));
}

Node* AddInitialized(GraphDefBuilder* builder, Node* table, Node* initializer) {
  return AddNode(builder->opts().WithControlInput(initializer), "Identity",
                 {table});
}

Status TensorRows::Add(const Tensor& keys, const Tensor& values,
                       const Workers& workers) {
  TF_RETURN_IF_ERROR(
      CheckPairTypes(keys, values, keys_.dtype(), values_.dtype()));
  if (!tensorflow::TensorShapeUtils::StartsWith(values.shape(), keys.shape())) {
    return InvalidArgument("keys of shape ", keys.shape().DebugString(),
                           " do not match values of shape ",
                           values.shape().DebugString());
  }
  Dims shape = DimsOf(values.shape());
  shape.erase(shape.begin(), shape.begin() + keys.dims());
  TF_RETURN_IF_ERROR(ShapeOf(shape).status());
  if (value_shape_.value_or(shape) != shape)
    return InvalidArgument("found a value of shape ", ShapeText(shape),
                           " after ones of shape ", ShapeText(*value_shape_));
  value_shape_ = shape;
  const auto append = [&](int64_t column) {
    return column == 0 ? keys_.Append(keys.data(), keys.NumElements())
                       : values_.Append(values.data(), values.NumElements());
  };
  const bool worth_a_thread = keys.NumElements() >= 1 << 16;
  return worth_a_thread ? workers.ForEach(2, append)
                        : Workers().ForEach(2, append);
}

TableContents TensorRows::Finish(std::string source) && {
  Column no_keys(keys_.dtype());
  const int64_t rows = keys_.size();
  return {{std::move(keys_),
           ColumnRows(std::move(values_), rows, value_shape_.value_or(Dims())),
           std::move(source), "entry"},
          std::move(no_keys)};
}

}  // namespace ckpt
