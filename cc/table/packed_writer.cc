#include "cc/table/packed_writer.h"

#include <algorithm>

#include "absl/numeric/bits.h"
#include "cc/base/cast.h"
#include "cc/catalog/packed_layout.h"
#include "cc/formats/tensorflow/v2_writer.h"
#include "cc/formats/writer.h"
#include "cc/io/scratch_file.h"
#include "cc/read/quantized.h"
#include "cc/read/stored_rows.h"
#include "cc/table/key_hash.h"
#include "cc/table/key_index_builder.h"
#include "cc/table/rows_as_packed.h"
#include "tensorflow/core/framework/types.h"

namespace ckpt {
namespace {

class PickedRows : public RowSource {
 public:
  PickedRows(const Placing& placing, const RowSource& matrix)
      : RowSource(matrix.dtype(),
                  placing.reserved.size() + placing.tokens.values().rows(),
                  matrix.row_shape()),
        placing_(placing),
        matrix_(matrix) {}

 private:
  Status Copy(absl::Span<const int64_t> rows, void* out,
              const Workers& workers) const override {
    const int64_t reserved = placing_.reserved.size();
    std::vector<int64_t> places(rows.size()),
        picked(rows.size(), -1 - placing_.first_row);
    for (size_t i = 0; i < rows.size(); ++i)
      places[i] = rows[i] < reserved ? -1 : rows[i] - reserved;
    TF_RETURN_IF_ERROR(
        placing_.tokens.values().Gather(places, picked.data(), workers));
    for (size_t i = 0; i < rows.size(); ++i)
      picked[i] = rows[i] < reserved ? rows[i] : picked[i] + placing_.first_row;
    return matrix_.Gather(picked, out, workers);
  }

  const Placing& placing_;
  const RowSource& matrix_;
};

// Calls visit(begin, end) for each stretch of rows in [first, last) that is
// held.
Status VisitHeld(const KeyIndex* index, int64_t first, int64_t last,
                 absl::FunctionRef<Status(int64_t, int64_t)> visit) {
  if (index == nullptr) return visit(first, last);
  for (int64_t end; first < last; first = end) {
    end = index->StretchEnd(first, last);
    if (index->Holds(first)) TF_RETURN_IF_ERROR(visit(first, end));
  }
  return OkStatus();
}

TensorStream HeldValues(const KeyIndex* index, const RowSource& values,
                        const Workers& workers) {
  Dims shape = values.row_shape();
  shape.insert(shape.begin(), index != nullptr ? index->size() : values.rows());
  const auto scan = [index, &values, workers](ChunkVisitor visit) {
    const int64_t width = values.width(), size = ElementSize(values.dtype());
    int64_t position = 0;
    return values.Scan(workers, [&](const void* elements, int64_t count) {
      if (count == 0) return OkStatus();
      // A chunk may cut rows.
      const int64_t base = std::exchange(position, position + count);
      return VisitHeld(index, base / width, (position - 1) / width + 1,
                       [&](int64_t first, int64_t last) {
                         const int64_t begin = std::max(first * width, base),
                                       end = std::min(last * width, position);
                         return visit(static_cast<const char*>(elements) +
                                          (begin - base) * size,
                                      end - begin);
                       });
    });
  };
  return {"values", values.dtype(), shape, scan};
}

// Streams bytes of the index, and fails if they change meanwhile.
Status ReadOnce(const KeyIndex& index, const Workers& workers,
                absl::FunctionRef<Status()> read) {
  bool started = false;
  return index.storage().ReadToPack(workers, [&] {
    return std::exchange(started, true)
               ? DataLoss("the table's file changed while it was copied")
               : read();
  });
}

TensorStream HeldKeys(const KeyIndex& index, const Workers& workers) {
  const ColumnView& keys = index.keys();
  const auto each_stretch =
      [&index, workers](bool is_last_pass,
                        absl::FunctionRef<Status(int64_t, int64_t)> visit) {
        return ReadOnce(index, workers, [&] {
          return Workers().ForRanges(
              index.keys().size, 1 << 18, [&](int64_t begin, int64_t end) {
                TF_RETURN_IF_ERROR(VisitHeld(&index, begin, end, visit));
                if (is_last_pass) index.storage().CopiedKeys(end);
                return OkStatus();
              });
        });
      };
  const auto scan = [=, &keys](ChunkVisitor visit) {
    return each_stretch(!keys.holds_strings(),
                        [&](int64_t first, int64_t last) {
                          return keys.Scan(first, last - first, workers, visit);
                        });
  };
  const auto text = [=, &keys](ByteSink sink) {
    return each_stretch(
        /*is_last_pass=*/true, [&](int64_t first, int64_t last) {
          const char *begin = keys[first].data(),
                     *end = keys[last - 1].data() + keys[last - 1].size();
          return Workers().ForRanges(
              std::max<int64_t>(end - begin, 0), 1 << 20,
              [&](int64_t from, int64_t to) {
                TF_RETURN_IF_ERROR(workers.CheckStop());
                return sink({begin + from, static_cast<size_t>(to - from)});
              });
        });
  };
  return {"keys", keys.dtype, {index.size()}, scan, text};
}

// Where each string ends in their joined text, of which there are at most
// `bytes`.
TensorStream EndsOf(const TensorStream& strings, std::string_view name,
                    uint64_t bytes) {
  const auto stream = [&](auto zero, DataType dtype) -> TensorStream {
    return {std::string(name),
            dtype,
            {NumElements(strings.shape)},
            [scan = strings.scan](ChunkVisitor visit) {
              std::vector<decltype(zero)> ends;
              decltype(zero) end = 0;
              return scan([&](const void* elements, int64_t count) {
                ends.resize(count);
                for (int64_t i = 0; i < count; ++i)
                  ends[i] = end +=
                      static_cast<const tstring*>(elements)[i].size();
                return visit(ends.data(), count);
              });
            }};
  };
  return bytes <= UINT32_MAX ? stream(uint32_t(), tensorflow::DT_UINT32)
                             : stream(uint64_t(), tensorflow::DT_UINT64);
}

// The slots, with rows numbered as they are once those left out are gone.
TensorStream SlotsOf(const KeyIndex& index, const Workers& workers) {
  const auto scan = [&index, workers](ChunkVisitor visit) {
    const int64_t rows = index.keys().size;
    // For each 64 rows: which are held, and how many before them.
    std::vector<std::pair<uint64_t, uint64_t>> held(
        index.size() < rows ? rows / 64 + 1 : 0);
    for (int64_t row = 0, before = 0; !held.empty() && row < rows; ++row) {
      if (row % 64 == 0) held[row / 64].second = before;
      held[row / 64].first |= uint64_t{index.Holds(row)} << (row % 64);
      before += index.Holds(row);
    }
    std::vector<uint64_t> renumbered;
    return ReadOnce(index, workers, [&] {
      return Workers().ForRanges(
          index.slots().count(), 1 << 17, [&](int64_t begin, int64_t end) {
            TF_RETURN_IF_ERROR(workers.CheckStop());
            index.storage().CopiedSlots(begin);
            if (held.empty())
              return visit(index.slots().data + 8 * begin, end - begin);
            renumbered.clear();
            for (int64_t position = begin; position < end; ++position) {
              uint64_t& slot = renumbered.emplace_back(index.slots()[position]);
              if (slot == 0) continue;
              const int64_t row = Slots::RowOf(slot);
              const auto [bits, before] = held[row / 64];
              slot += before +
                      absl::popcount(bits & ((uint64_t{1} << (row % 64)) - 1)) -
                      row;
            }
            return visit(renumbered.data(), end - begin);
          });
    });
  };
  return {std::string(kPackedSlots),
          tensorflow::DT_UINT64,
          {index.slots().count()},
          scan};
}

// Call it inside a read of the index.
bool KeysAreRows(const KeyIndex& index) {
  const ColumnView& keys = index.keys();
  bool same = keys.dtype == tensorflow::DT_INT64 && index.size() == keys.size;
  for (int64_t row = 0; same && row < keys.size; ++row)
    same = KeyAt<int64_t>(keys, row) == row;
  return same;
}

// One index, which can be stored, of `leading` and then the same keys.
StatusOr<KeyIndex> Flattened(const KeyIndex& index, std::string_view prefix,
                             const Workers& workers,
                             absl::Span<const std::string> leading = {}) {
  TF_ASSIGN_OR_RETURN(const std::string path, AbsolutePath(prefix));
  const IndexOptions options{false, kHashOdd[1], ScratchDirectoryFor(path)};
  const DataType dtype = index.keys().dtype;
  Column keys(dtype, options.spill_directory);
  for (const std::string& key : leading) TF_RETURN_IF_ERROR(keys.Add(key));
  TF_RETURN_IF_ERROR(ReadOnce(index, workers, [&] {
    Elements buffer(dtype);
    void* key = buffer.Resize(1);
    return workers.Waiting(1).ForRanges(
        index.rows(), 1 << 16, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            index.CopyKey(row, key);
            TF_RETURN_IF_ERROR(keys.Append(key, 1));
          }
          return OkStatus();
        });
  }));
  return BuildKeyIndex(std::move(keys), Column(dtype), options, workers);
}

Status CheckPackOptions(const RowSource& values, const PackOptions& options) {
  if (options.bits != 0 && options.bits != 4 && options.bits != 8)
    return InvalidArgument("values are quantized to 8 or 4 bits, not ",
                           options.bits);
  if (options.bits != 0 && options.dtype)
    return InvalidArgument("values are cast or quantized, not both");
  if ((options.bits != 0 || options.search_index) && !values.has_real_vectors())
    return InvalidArgument("only vectors of real numbers can be ",
                           options.bits != 0 ? "quantized" : "indexed",
                           ", not ", DtypeName(values.dtype()),
                           ShapeText(values.row_shape()));
  if (options.dtype && *options.dtype != values.dtype() &&
      !(IsNumber(*options.dtype) && IsNumber(values.dtype())))
    return InvalidArgument(DtypeName(values.dtype()),
                           " values cannot be cast to ",
                           DtypeName(*options.dtype));
  return OkStatus();
}

// `bits` are those that the values are about to be quantized to.
StatusOr<std::vector<TensorStream>> SearchIndexOf(std::string_view prefix,
                                                  const KeyIndex* index,
                                                  const RowSource& values,
                                                  DataType dtype, int bits,
                                                  const IndexBuilder& build,
                                                  const Workers& workers) {
  if (build) {
    TF_ASSIGN_OR_RETURN(const std::string path, PrepareDestination(prefix));
    return build(*RowsAsPacked(index, values, dtype, bits),
                 ScratchDirectoryFor(path), workers);
  }
  std::vector<TensorStream> parts;
  const Entry* stored = values.stored();
  if (stored == nullptr || stored->indexed == nullptr || bits != 0 ||
      dtype != values.dtype() ||
      (index != nullptr && index->size() < values.rows()))
    return parts;
  for (const Entry* part : stored->indexed->SearchParts()) {
    TF_ASSIGN_OR_RETURN(parts.emplace_back(),
                        StreamOf(*part, part->name, part->dtype, workers));
  }
  return parts;
}

}  // namespace

StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const Table& table,
                                               PackOptions options,
                                               const Workers& workers) {
  options.oov_token = table.oov_token();
  return WritePacked(prefix, &table.index(), table.values(), options, workers);
}

StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const Placing& placing,
                                               const RowSource& matrix,
                                               const PackOptions& options,
                                               const Workers& workers) {
  const RowSource& ids = placing.tokens.values();
  const int64_t first_row = placing.first_row;
  if (static_cast<int64_t>(placing.reserved.size()) > matrix.rows())
    return InvalidArgument(
        "the values have too few rows for the reserved tokens");
  if (ids.dtype() != tensorflow::DT_INT64 || !ids.row_shape().empty() ||
      first_row < 0)
    return InvalidArgument(
        "a vocabulary's table must give int64 rows, from 0 on");
  TF_RETURN_IF_ERROR(ids.Scan(workers, [&](const void* elements,
                                           int64_t count) {
    for (const int64_t id :
         absl::MakeConstSpan(static_cast<const int64_t*>(elements), count)) {
      if (id < 0 || id >= matrix.rows() - first_row)
        return InvalidArgument(
            "the vocabulary has a token for row ", absl::int128(id) + first_row,
            ", but the values have only ", matrix.rows(), " rows");
    }
    return OkStatus();
  }));
  const PickedRows rows(placing, matrix);
  const KeyIndex& index = placing.tokens.index();
  if (placing.reserved.empty())
    return WritePacked(prefix, &index, rows, options, workers);
  TF_ASSIGN_OR_RETURN(const KeyIndex all,
                      Flattened(index, prefix, workers, placing.reserved));
  return WritePacked(prefix, &all, rows, options, workers);
}

StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const KeyIndex* index,
                                               const RowSource& values,
                                               const PackOptions& options,
                                               const Workers& workers) {
  TF_RETURN_IF_ERROR(CheckPackOptions(values, options));
  TF_RETURN_IF_ERROR(CheckPlainPrefix(prefix));
  if (index != nullptr && !index->is_plain()) {
    TF_ASSIGN_OR_RETURN(const KeyIndex flat,
                        Flattened(*index, prefix, workers));
    return WritePacked(prefix, &flat, values, options, workers);
  }
  PackedHeader header;
  header.row_shape = values.row_shape();
  header.bits = options.bits;
  const DataType dtype = options.bits != 0
                             ? tensorflow::DT_FLOAT
                             : options.dtype.value_or(values.dtype());
  header.values_are_rows = values.is_row_numbers() && dtype == values.dtype() &&
                           (index == nullptr || index->size() == values.rows());

  const Entry* stored = values.stored();
  const bool keeps_codes =
      stored != nullptr && stored->codes != nullptr && !options.dtype &&
      (options.bits == 0 || options.bits == stored->quantized_bits);
  std::optional<StoredRows> codes;
  CastLoss loss;
  std::vector<TensorStream> streams;
  if (keeps_codes) {
    header.bits = stored->quantized_bits;
    streams.push_back(
        HeldValues(index, codes.emplace(*stored->codes), workers));
  } else {
    streams.push_back(CastTo(
        dtype,
        WithProgress(HeldValues(index, values, workers), options.progress),
        workers, options.bits != 0 ? nullptr : &loss));
    if (options.bits != 0)
      streams[0] = Quantize(options.bits, streams[0], workers);
  }
  if (header.bits != 0) streams[0].name = kPackedCodes;
  if (dtype == tensorflow::DT_STRING)
    streams.push_back(EndsOf(streams[0], kPackedValueEnds, UINT64_MAX));

  TF_ASSIGN_OR_RETURN(const auto search_parts,
                      SearchIndexOf(prefix, index, values, dtype,
                                    keeps_codes ? 0 : options.bits,
                                    options.search_index, workers));
  streams.insert(streams.end(), search_parts.begin(), search_parts.end());

  if (index != nullptr) {
    TF_RETURN_IF_ERROR(index->storage().StartPacking());
    TF_RETURN_IF_ERROR(ReadOnce(*index, workers, [&] {
      header.keys_are_rows = KeysAreRows(*index);
      return OkStatus();
    }));
    header.seed = index->slots().seed;
    header.capacity = index->slots().capacity;
    streams.push_back(SlotsOf(*index, workers));
    streams.push_back(HeldKeys(*index, workers));
    // By its name, this is written before the keys' last pass.
    if (index->keys().holds_strings())
      streams.push_back(
          EndsOf(streams.back(), kPackedKeyEnds, index->keys().bytes.size()));
  }
  Column oov_token(index != nullptr ? index->keys().dtype : dtype);
  if (index != nullptr && options.oov_token) {
    TF_RETURN_IF_ERROR(oov_token.Add(*options.oov_token));
    streams.push_back({std::string(kOovToken),
                       oov_token.dtype(),
                       {1},
                       [&](ChunkVisitor visit) {
                         return oov_token.view().Scan(0, 1, workers, visit);
                       }});
  }
  const std::vector<int64_t> numbers = header.Numbers();
  streams.push_back({std::string(kPackedHeader),
                     tensorflow::DT_INT64,
                     {static_cast<int64_t>(numbers.size())},
                     [&](ChunkVisitor visit) {
                       return visit(numbers.data(), numbers.size());
                     }});
  TF_RETURN_IF_ERROR(WriteBundle(prefix, std::move(streams)));
  std::vector<std::string> warnings;
  if (const std::string lost = loss.Text(); !lost.empty())
    warnings.push_back(
        absl::StrCat(lost, " in the cast to ", DtypeName(dtype)));
  return warnings;
}

}  // namespace ckpt
