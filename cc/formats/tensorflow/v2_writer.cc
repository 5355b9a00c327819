#include "cc/formats/tensorflow/v2_writer.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "cc/base/crc32c.h"
#include "cc/catalog/string_layout.h"
#include "cc/catalog/variant_layout.h"
#include "cc/formats/tensorflow/shard_names.h"
#include "cc/io/atomic_file.h"
#include "cc/io/commit_lock.h"
#include "cc/io/directory.h"
#include "tensorflow/core/lib/hash/crc32c.h"
#include "tensorflow/core/lib/io/table_builder.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/path.h"
#include "tensorflow/core/protobuf/tensor_bundle.pb.h"

namespace ckpt {
namespace {

constexpr uint64_t kAlignment = 64;

// Lets TensorFlow's table builder write to an AtomicFile.
class TableOutput : public tsl::WritableFile {
 public:
  explicit TableOutput(AtomicFile& file) : file_(file) {}
  Status Append(std::string_view bytes) override { return file_.Append(bytes); }
  Status Close() override { return OkStatus(); }
  Status Flush() override { return OkStatus(); }
  Status Sync() override { return OkStatus(); }

 private:
  AtomicFile& file_;
};

// Returns the entry's checksum.
StatusOr<uint32_t> WriteData(const TensorStream& tensor, AtomicFile& file) {
  uint32_t crc = 0;
  std::string bytes;
  const auto write_each = [&](auto encode) {
    return tensor.scan([&](const void* elements, int64_t count) {
      bytes.clear();
      encode(absl::MakeConstSpan(static_cast<const tstring*>(elements), count));
      return file.Append(bytes);
    });
  };
  if (tensor.dtype == tensorflow::DT_VARIANT) {
    TF_RETURN_IF_ERROR(write_each([&](auto variants) {
      for (const tstring& variant : variants)
        AppendVariant(variant, bytes, crc);
    }));
  } else if (tensor.dtype == tensorflow::DT_STRING) {
    TF_RETURN_IF_ERROR(
        write_each([&](auto strings) { AppendLengths(strings, bytes, crc); }));
    bytes.clear();
    AppendChecksum(bytes, crc);
    TF_RETURN_IF_ERROR(file.Append(bytes));
    bytes.clear();
    if (tensor.text) {
      TF_RETURN_IF_ERROR(tensor.text([&](std::string_view text) {
        crc = ExtendCrc(crc, text);
        return file.Append(text);
      }));
      return crc;
    }
    const auto flush = [&] {
      crc = ExtendCrc(crc, bytes);
      const Status status = file.Append(bytes);
      bytes.clear();
      return status;
    };
    TF_RETURN_IF_ERROR(tensor.scan([&](const void* elements, int64_t count) {
      for (const tstring& text :
           absl::MakeConstSpan(static_cast<const tstring*>(elements), count)) {
        if (bytes.append(text.data(), text.size()).size() >= 1 << 20)
          TF_RETURN_IF_ERROR(flush());
      }
      return OkStatus();
    }));
    TF_RETURN_IF_ERROR(flush());
  } else {
    return AppendNumbers(tensor, file);
  }
  return crc;
}

// Each tensor's name and its serialized entry, in order.
using IndexRows = std::map<std::string, std::string>;

// Returns the tensor's serialized entry.
StatusOr<std::string> WriteEntry(const TensorStream& tensor, AtomicFile& data) {
  tensorflow::BundleEntryProto entry;
  entry.set_dtype(tensor.dtype);
  entry.mutable_shape();
  for (int64_t dim : tensor.shape)
    entry.mutable_shape()->add_dim()->set_size(dim);
  TF_RETURN_IF_ERROR(data.Append(std::string(-data.size() % kAlignment, '\0')));
  entry.set_offset(data.size());
  TF_ASSIGN_OR_RETURN(const uint32_t crc, WriteData(tensor, data));
  if (tensor.dtype == tensorflow::DT_STRING)
    data.Note(entry.offset(), crc, Region::kBundleStrings);
  entry.set_size(data.size() - entry.offset());
  entry.set_crc32c(tensorflow::crc32c::Mask(crc));
  return entry.SerializeAsString();
}

Status WriteIndex(const IndexRows& rows, int num_shards, AtomicFile& index) {
  TableOutput output(index);
  tensorflow::table::Options options;
  options.compression = tensorflow::table::kNoCompression;
  tensorflow::table::TableBuilder table(options, &output);
  tensorflow::BundleHeaderProto header;
  header.set_num_shards(num_shards);
  header.mutable_version()->set_producer(1);
  table.Add("", header.SerializeAsString());
  for (const auto& [name, entry] : rows) table.Add(name, entry);
  TF_RETURN_IF_ERROR(table.Finish());
  return index.Close();
}

// Commits the new data as the first of `num_shards`, under a name that the
// earlier index cannot be using.
Status CommitAside(const std::string& prefix, int num_shards,
                   const IndexRows& rows, AtomicFile& data) {
  TF_ASSIGN_OR_RETURN(const auto index,
                      AtomicFile::Create(absl::StrCat(prefix, kIndexSuffix)));
  TF_RETURN_IF_ERROR(WriteIndex(rows, num_shards, *index));
  const std::string shard = DataShardPath(prefix, 0, num_shards);
  const Status copied = data.CopyTo(shard);
  if (!copied.ok()) tsl::Env::Default()->DeleteFile(shard).IgnoreError();
  return copied.ok() ? index->Commit() : copied;
}

// Only the rename of an index changes what the prefix means, and no data file
// is replaced while the index names it. So at every instant, the old or the new
// opens.
Status CommitBundle(const std::string& prefix, const IndexRows& rows,
                    AtomicFile& data, AtomicFile& index) {
  const CommitLock lock(prefix);
  std::vector<std::string> obsolete;
  std::set<int> counts;
  for (const std::string& path :
       Children(Parent(prefix)).value_or(std::vector<std::string>())) {
    const auto shard = ParseShardName(path);
    if (!shard || shard->count == 1 ||
        Basename(shard->stem) != absl::StrCat(Basename(prefix), kDataSuffix))
      continue;
    obsolete.push_back(path);
    counts.insert(shard->count);
  }
  if (IsFile(index.path()) && IsFile(data.path())) {
    int unused = 2;
    while (counts.count(unused) > 0) ++unused;
    TF_RETURN_IF_ERROR(CommitAside(prefix, unused, rows, data));
    obsolete.push_back(DataShardPath(prefix, 0, unused));
  }
  TF_RETURN_IF_ERROR(data.Commit());
  TF_RETURN_IF_ERROR(index.Commit());
  for (const std::string& path : obsolete)
    tsl::Env::Default()->DeleteFile(path).IgnoreError();
  data.Vouch();
  return OkStatus();
}

class BundleWriter : public CheckpointWriter {
 public:
  BundleWriter(std::string prefix, std::unique_ptr<AtomicFile> data,
               std::unique_ptr<AtomicFile> index)
      : prefix_(std::move(prefix)),
        data_(std::move(data)),
        index_(std::move(index)) {}

 private:
  Status Write(const TensorStream& tensor) override {
    TF_ASSIGN_OR_RETURN(rows_[tensor.name], WriteEntry(tensor, *data_));
    return OkStatus();
  }

  Status Finish() override {
    TF_RETURN_IF_ERROR(data_->Close());
    TF_RETURN_IF_ERROR(WriteIndex(rows_, 1, *index_));
    return CommitBundle(prefix_, rows_, *data_, *index_);
  }

  const std::string prefix_;
  const std::unique_ptr<AtomicFile> data_;
  const std::unique_ptr<AtomicFile> index_;
  IndexRows rows_;
};

}  // namespace

StatusOr<std::unique_ptr<CheckpointWriter>> NewBundleWriter(
    std::string_view given) {
  if (IsSafetensorsPath(given))
    return InvalidArgument(
        "the destination is a V2 checkpoint's prefix, such as \"out/model\", "
        "not ",
        Quote(given));
  TF_ASSIGN_OR_RETURN(std::string prefix, PrepareDestination(given));
  TF_ASSIGN_OR_RETURN(auto data,
                      AtomicFile::Create(DataShardPath(prefix, 0, 1)));
  TF_ASSIGN_OR_RETURN(auto index,
                      AtomicFile::Create(absl::StrCat(prefix, kIndexSuffix)));
  return std::make_unique<BundleWriter>(std::move(prefix), std::move(data),
                                        std::move(index));
}

Status WriteBundle(std::string_view prefix, std::vector<TensorStream> tensors) {
  std::sort(tensors.begin(), tensors.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  // Before any of the work.
  std::set<std::string> names;
  for (const TensorStream& tensor : tensors)
    TF_RETURN_IF_ERROR(ClaimName(tensor.name, names));
  TF_ASSIGN_OR_RETURN(const auto writer, NewBundleWriter(prefix));
  for (const TensorStream& tensor : tensors)
    TF_RETURN_IF_ERROR(writer->Add(tensor));
  return writer->Commit();
}

}  // namespace ckpt
