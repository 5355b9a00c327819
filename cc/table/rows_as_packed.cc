#include "cc/table/rows_as_packed.h"

#include "cc/read/quantized.h"

namespace ckpt {
namespace {

class RoundTripRows : public RowSource {
 public:
  RoundTripRows(const KeyIndex* index, const RowSource& values, DataType dtype,
                int bits)
      : RowSource(tensorflow::DT_FLOAT,
                  index != nullptr ? index->size() : values.rows(),
                  values.row_shape()),
        floats_(&values),
        bits_(bits) {
    for (const DataType next : {dtype, tensorflow::DT_FLOAT}) {
      if (next != floats_->dtype())
        floats_ = casts_.emplace_back(CastRows(*floats_, next)).get();
    }
    for (int64_t row = 0; rows() < values.rows() && row < values.rows();
         ++row) {
      if (!index->Holds(row)) left_out_.push_back(row);
    }
  }

  std::optional<RowMap> Map(size_t count) const override {
    return is_unchanged() ? floats_->Map(count) : std::nullopt;
  }
  const Entry* stored() const override {
    return is_unchanged() ? floats_->stored() : nullptr;
  }

  Status ReadRows(int64_t begin, int64_t end, void* out,
                  const Workers& workers) const override {
    if (!left_out_.empty())
      return RowSource::ReadRows(begin, end, out, workers);
    TF_RETURN_IF_ERROR(floats_->ReadRows(begin, end, out, workers));
    for (int64_t i = 0; i < end - begin; ++i) Quantize(out, i);
    return OkStatus();
  }

 private:
  bool is_unchanged() const { return left_out_.empty() && bits_ == 0; }

  Status Copy(absl::Span<const int64_t> ids, void* out,
              const Workers& workers) const override {
    std::vector<int64_t> sources;
    for (const int64_t id : ids)
      sources.push_back(IsRow(id, rows()) ? RowAmongKept(left_out_, id) : -1);
    TF_RETURN_IF_ERROR(floats_->Gather(sources, out, workers));
    for (size_t i = 0; i < ids.size(); ++i) {
      if (sources[i] >= 0) Quantize(out, i);
    }
    return OkStatus();
  }

  // A row that cannot be encoded stays, and fails when it is written.
  void Quantize(void* rows, int64_t row) const {
    if (bits_ == 0) return;
    float* const values = static_cast<float*>(rows) + row * width();
    absl::InlinedVector<char, 1024> codes(QuantizedRowBytes(bits_, width()));
    if (EncodeRow(bits_, values, width(), codes.data()))
      DecodeRow(bits_, codes.data(), width(), values);
  }

  std::vector<std::unique_ptr<RowSource>> casts_;
  const RowSource* floats_;
  const int bits_;
  std::vector<int64_t> left_out_;
};

}  // namespace

std::unique_ptr<RowSource> RowsAsPacked(const KeyIndex* index,
                                        const RowSource& values, DataType dtype,
                                        int bits) {
  return std::make_unique<RoundTripRows>(index, values, dtype, bits);
}

}  // namespace ckpt
