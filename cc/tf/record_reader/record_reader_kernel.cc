#include <mutex>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/synchronization/notification.h"
#include "cc/tf/common/handles.h"
#include "cc/tf/record_reader/record_cursor.h"
#include "tensorflow/core/framework/queue_interface.h"
#include "tensorflow/core/framework/reader_op_kernel.h"
#include "tensorflow/core/framework/tensor.pb.h"

namespace ckpt {
namespace {

using tensorflow::QueueInterface;
using tensorflow::ReaderInterface;

// Users store the state: a TensorProto of strings. They are this tag, the
// tensor's name, both counters, and the cursor's fields if there is one.
constexpr char kStateTag[] = "ckpt.RecordReader/1";

// Blocks until the queue has a path. A failure is left in `ctx`.
std::optional<std::string> Dequeue(QueueInterface* queue,
                                   OpKernelContext* ctx) {
  std::optional<std::string> path;
  absl::Notification done;
  queue->TryDequeue(ctx, [&](const QueueInterface::Tuple& tuple) {
    if (tuple.size() == 1 && tuple[0].dtype() == tensorflow::DT_STRING &&
        tuple[0].NumElements() == 1) {
      path = Flat<tstring>(tuple[0])[0];
    } else if (ctx->status().ok()) {
      ctx->SetStatus(InvalidArgument(
          "each element of the queue must be one string, a checkpoint's path"));
    }
    done.Notify();
  });
  done.WaitForNotification();
  return path;
}

// Not a ReaderBase, which cannot restore a state from the middle of a file, and
// blocks its counters while it waits for the queue.
class RecordReader : public ReaderInterface {
 public:
  explicit RecordReader(std::string tensor) : tensor_(std::move(tensor)) {}

  const std::string& tensor() const { return tensor_; }

  void Read(QueueInterface* queue, tstring* key, tstring* value,
            OpKernelContext* ctx) override {
    std::vector<tstring> keys, values;
    if (ReadUpTo(1, queue, &keys, &values, ctx) == 0) return;
    *key = std::move(keys[0]);
    *value = std::move(values[0]);
  }

  // As in stock's readers, one call never spans two files.
  int64_t ReadUpTo(int64_t wanted, QueueInterface* queue,
                   std::vector<tstring>* keys, std::vector<tstring>* values,
                   OpKernelContext* ctx) override {
    std::lock_guard one_read_at_a_time(read_mutex_);
    RunKernel(ctx, [&](OpKernelContext*) -> Status {
      std::unique_lock lock(state_mutex_);
      while (wanted > 0 && !cursor_) {
        lock.unlock();
        const std::optional<std::string> path = Dequeue(queue, ctx);
        lock.lock();
        if (!path) return OkStatus();
        TF_RETURN_IF_ERROR(Start(*path));
      }
      return ReadRecords(wanted, *keys, *values, WorkersOf(ctx));
    });
    return keys->size();
  }

  Status Reset() override {
    std::lock_guard lock(state_mutex_);
    SetState(0, 0, std::nullopt);
    return OkStatus();
  }

  int64_t NumRecordsProduced() override {
    std::lock_guard lock(state_mutex_);
    return produced_;
  }

  int64_t NumWorkUnitsCompleted() override {
    std::lock_guard lock(state_mutex_);
    return completed_;
  }

  Status SerializeState(tstring* state) override {
    std::lock_guard lock(state_mutex_);
    std::vector<std::string> fields;
    if (cursor_) {
      TF_ASSIGN_OR_RETURN(fields, cursor_->Save());
    }
    fields.insert(fields.begin(), {kStateTag, tensor_, absl::StrCat(produced_),
                                   absl::StrCat(completed_)});
    tensorflow::TensorProto proto;
    VectorTensor<tstring>(fields).AsProtoField(&proto);
    *state = proto.SerializeAsString();
    return OkStatus();
  }

  // A state that is refused changes nothing.
  Status RestoreState(const tstring& state) override {
    tensorflow::TensorProto proto;
    std::vector<tstring> fields;
    if (state.size() <= INT32_MAX &&
        proto.ParseFromString(std::string_view(state)))
      fields.assign(proto.string_val().begin(), proto.string_val().end());
    uint64_t produced, completed;
    if (fields.size() < 4 || fields[0] != kStateTag ||
        !absl::SimpleAtoi(fields[2], &produced) ||
        !absl::SimpleAtoi(fields[3], &completed) ||
        (produced | completed) >> 62) {
      return InvalidArgument(
          "this is not the state of a CheckpointRecordReader, or it comes from "
          "a later release");
    }
    if (fields[1] != tensor_)
      return InvalidArgument("the state is of a reader with tensor=",
                             Quote(fields[1]), ", not ", Quote(tensor_));
    std::optional<RecordCursor> cursor;
    if (fields.size() > 4) {
      TF_ASSIGN_OR_RETURN(
          cursor, RecordCursor::Restore(absl::MakeConstSpan(fields).subspan(4),
                                        tensor_));
    }
    std::lock_guard lock(state_mutex_);
    SetState(produced, completed, std::move(cursor));
    return OkStatus();
  }

  std::string DebugString() const override {
    return "a CheckpointRecordReader";
  }

 private:
  void SetState(int64_t produced, int64_t completed,
                std::optional<RecordCursor> cursor) {
    produced_ = produced;
    completed_ = completed;
    cursor_ = std::move(cursor);
    held_error_ = OkStatus();
  }

  Status Start(const std::string& path) {
    StatusOr<RecordCursor> cursor = RecordCursor::Open(path, tensor_);
    if (cursor.ok() && !cursor->done()) {
      SetState(produced_, completed_, *std::move(cursor));
      return OkStatus();
    }
    ++completed_;
    return cursor.status();
  }

  Status ReadRecords(int64_t wanted, std::vector<tstring>& keys,
                     std::vector<tstring>& values, const Workers& workers) {
    while (cursor_ && static_cast<int64_t>(keys.size()) < wanted) {
      tstring key, value;
      const Status status = held_error_.ok()
                                ? cursor_->Read(key, value, workers)
                                : std::exchange(held_error_, OkStatus());
      // An error would discard the records before it, so it waits a call.
      if (!status.ok() && !keys.empty()) {
        held_error_ = status;
        break;
      }
      cursor_->Advance();
      if (cursor_->done()) SetState(produced_, completed_ + 1, std::nullopt);
      TF_RETURN_IF_ERROR(status);
      keys.push_back(std::move(key));
      values.push_back(std::move(value));
      ++produced_;
    }
    return OkStatus();
  }

  const std::string tensor_;
  std::mutex read_mutex_;
  std::mutex state_mutex_;
  int64_t produced_ = 0;
  int64_t completed_ = 0;
  std::optional<RecordCursor> cursor_;
  Status held_error_;
};

class RecordReaderKernel : public tensorflow::ReaderOpKernel {
 public:
  explicit RecordReaderKernel(tensorflow::OpKernelConstruction* ctx)
      : ReaderOpKernel(ctx) {
    OP_REQUIRES_OK(ctx, ctx->GetAttr("tensor", &tensor_));
    OP_REQUIRES_OK(ctx, ctx->GetAttr("shared_name", &shared_name_));
  }

  void Compute(OpKernelContext* ctx) override {
    // The base class would tie an unnamed reader to this kernel, which eager
    // mode shares between equal calls and drops at tf.random.set_seed.
    if (shared_name_.empty()) {
      OP_REQUIRES_OK(ctx,
                     OutputOwningHandle(ctx, RefCountPtr<ReaderInterface>(
                                                 new RecordReader(tensor_))));
      return;
    }
    // It also forgets its factory after one use, and would crash on the next.
    std::lock_guard lock(factory_mutex_);
    SetReaderFactory([this] { return new RecordReader(tensor_); });
    ReaderOpKernel::Compute(ctx);
  }

 private:
  Status VerifyResource(ReaderInterface* found) override {
    const auto* reader = dynamic_cast<RecordReader*>(found);
    if (reader != nullptr && reader->tensor() == tensor_) return OkStatus();
    return InvalidArgument("shared_name ", Quote(cinfo_.name()),
                           " is in use for a reader of another kind or tensor");
  }

  std::string tensor_;
  std::string shared_name_;
  std::mutex factory_mutex_;
};

REGISTER_KERNEL_BUILDER(
    Name("Ckpt>RecordReader").Device(tensorflow::DEVICE_CPU),
    RecordReaderKernel);

}  // namespace
}  // namespace ckpt
