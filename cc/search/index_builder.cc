#include "cc/search/index_builder.h"

#include "absl/algorithm/container.h"
#include "cc/base/cast.h"
#include "cc/base/permutation.h"
#include "cc/io/spilling_memory.h"
#include "cc/search/calibrate.h"
#include "cc/search/row_coder.h"
#include "cc/table/memory_rows.h"
#include "tsl/platform/denormal.h"

namespace ckpt {
namespace {

constexpr int64_t kSamplesForCentre = 64;
// What is larger goes to scratch files.
constexpr int64_t kLargestInMemory = 96 << 20;
// Where the build's second and third stages start, for its progress.
constexpr double kTrained = 0.3, kCoded = 0.7;

template <typename T>
std::string_view BytesOf(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()),
          numbers.size() * sizeof(T)};
}

// Holds the bytes of an index until they are written.
class Build {
 public:
  Build(const IndexRequest& request, const RowSource& rows,
        const std::string& directory)
      : request_(request),
        rows_(rows),
        limit_{kLargestInMemory, directory},
        header_{request.metric, request.seed, rows.rows(), rows.width()},
        layout_(header_.layout()),
        origin_(rows.width()),
        irregular_(directory) {}

  Status Run(const Workers& workers) {
    if (header_.metric == Metric::kL2) TF_RETURN_IF_ERROR(FindOrigin(workers));
    TF_ASSIGN_OR_RETURN(const auto trials, ChooseTrials(workers));
    const IndexSpace space(origin_, header_.seed);
    TF_ASSIGN_OR_RETURN(const Partitions partitions, Train(space, workers));
    TF_RETURN_IF_ERROR(Fill(space, partitions, workers));
    numbers_ = header_.Numbers();
    const SearchIndex index(header_, Parts());
    for (size_t i = 0; i < trials.size(); ++i) {
      TF_ASSIGN_OR_RETURN(
          const Calibration measured,
          Calibrate(index, rows_, trials[i], 1.0 / trials.size(), workers));
      if (i == 0) calibration_[0] = measured;
      calibration_[0].AllowFor(measured);
      request_.progress(kCoded + (1 - kCoded) * (i + 1) / trials.size());
    }
    return OkStatus();
  }

  const IndexHeader& header() const { return header_; }
  std::vector<std::string_view> Parts() const {
    return {BytesOf(numbers_),
            BytesOf(origin_),
            BytesOf(centres_),
            BytesOf(weights_),
            BytesOf(ends_),
            {blocks_, static_cast<size_t>(header_.blocks * layout_.bytes())},
            {irregular_.data(), irregular_.size()},
            BytesOf(calibration_)};
  }
  Status CheckIntact() const { return memory_.CheckIntact(); }

 private:
  // Without the user's, a recall must hold for rows, for blends of rows, which
  // lie between the clusters, and for queries that are like no row at all.
  StatusOr<std::vector<TrialQueries>> ChooseTrials(
      const Workers& workers) const {
    std::vector<TrialQueries> trials;
    if (const RowSource* given = request_.sample_queries) {
      if (!given->has_real_vectors() || given->row_shape() != rows_.row_shape())
        return InvalidArgument(
            "sample queries must be real numbers in rows of shape ",
            ShapeText(rows_.row_shape()), ", not ", DtypeName(given->dtype()),
            ShapeText(given->row_shape()));
      TF_ASSIGN_OR_RETURN(trials.emplace_back(),
                          TrialQueries::Among(*given, header_.seed, workers));
      return trials;
    }
    for (const int blended : {1, 8}) {
      TF_ASSIGN_OR_RETURN(
          TrialQueries made,
          TrialQueries::FromRows(rows_, TrialQueries::kMost / 4, blended,
                                 header_.seed, workers));
      if (made.count > 0) trials.push_back(std::move(made));
    }
    if (!trials.empty())
      trials.push_back(trials[0].Scrambled(origin_, header_.seed));
    return trials;
  }

  // Far from the origin, products with the centres would lose their digits.
  Status FindOrigin(const Workers& workers) {
    TF_ASSIGN_OR_RETURN(
        const auto some,
        TrialQueries::FromRows(rows_, 255, 1, ~header_.seed, workers));
    std::vector<float> column(some.count);
    for (int64_t at = 0; some.count > 0 && at < header_.width; ++at) {
      for (int64_t i = 0; i < some.count; ++i)
        column[i] = some.values[i * header_.width + at];
      absl::c_nth_element(column, column.begin() + some.count / 2);
      origin_[at] = column[some.count / 2];
    }
    return OkStatus();
  }

  // How many rows one task takes.
  int64_t grain() const {
    return std::clamp<int64_t>((512 << 10) / layout_.width, 256, 4096);
  }

  StatusOr<Partitions> Train(const IndexSpace& space, const Workers& workers) {
    const bool spherical = header_.metric != Metric::kL2;
    // A partition of a small table should still fill a few blocks.
    const int64_t count = std::min<int64_t>(2 * std::sqrt(header_.rows),
                                            header_.rows / 128) +
                          1,
                  drawn = std::min(header_.rows, kSamplesForCentre * count),
                  width = layout_.width;
    SpillingMemory memory(limit_);
    TF_ASSIGN_OR_RETURN(char* const bytes,
                        memory.Take((drawn + 1) * width * 4));
    float* const sample = reinterpret_cast<float*>(bytes);
    std::vector<char> usable(drawn);
    TF_RETURN_IF_ERROR(
        workers.ForRanges(drawn, grain(), [&](int64_t begin, int64_t end) {
          const tsl::port::ScopedFlushDenormal flush_subnormals;
          const Permutation shuffled(header_.rows, header_.seed);
          std::vector<int64_t> ids;
          for (int64_t i = begin; i < end; ++i) ids.push_back(shuffled(i));
          std::vector<float> read(ids.size() * header_.width);
          TF_RETURN_IF_ERROR(
              rows_.Gather(ids, read.data(), workers.Waiting(1)));
          for (int64_t i = begin; i < end; ++i) {
            const float* const row = &read[(i - begin) * header_.width];
            const double length = LengthOf(row, header_.width);
            usable[i] = IndexSpace::IsRegular(row, header_.width) &&
                        (length > 0 || !spherical);
            if (usable[i])
              space.Place(row, spherical ? 1 / length : 1, sample + i * width);
          }
          return OkStatus();
        }));
    int64_t kept = 0;
    for (int64_t i = 0; i < drawn; ++i) {
      if (usable[i] && kept++ < i)
        std::copy_n(sample + i * width, width, sample + (kept - 1) * width);
    }
    auto trained = Partitions::Train(
        BorrowedRows(tensorflow::DT_FLOAT, sample, kept, {width}),
        {count, spherical, header_.seed,
         [&](double share) { request_.progress(kTrained * share); }},
        workers);
    TF_RETURN_IF_ERROR(memory.CheckIntact());
    return trained;
  }

  // Codes the rows in one pass, and then sorts the codes into blocks.
  Status Fill(const IndexSpace& space, const Partitions& partitions,
              const Workers& workers) {
    header_.partitions = partitions.size();
    std::vector<float> centres = partitions.centres();
    for (float& value : centres) value = centres_.emplace_back(value);
    const RowCoder coder(header_, space, partitions, centres);
    const int64_t stride = CodedRow::Bytes(layout_) * coder.copies(),
                  stretch = 8 * workers.threads() * grain();
    SpillingMemory memory(limit_);
    TF_ASSIGN_OR_RETURN(char* const coded,
                        memory.Take((header_.rows + 1) * stride));
    for (int64_t first = 0; first < header_.rows; first += stretch) {
      const int64_t count = std::min(stretch, header_.rows - first);
      TF_RETURN_IF_ERROR(
          workers.ForRanges(count, grain(), [&](int64_t begin, int64_t end) {
            const std::unique_ptr<float[]> read(
                new float[(end - begin) * header_.width]);
            TF_RETURN_IF_ERROR(rows_.ReadRows(first + begin, first + end,
                                              read.get(), workers.Waiting(1)));
            return coder.Code(read.get(), end - begin,
                              coded + (first + begin) * stride);
          }));
      request_.progress(kTrained +
                        (kCoded - kTrained) * (first + count) / header_.rows);
    }
    TF_ASSIGN_OR_RETURN(auto places, LayOut(coder, coded));
    TF_RETURN_IF_ERROR(memory.CheckIntact());
    TF_RETURN_IF_ERROR(Scatter(coder.copies(), coded, places, workers));
    return memory.CheckIntact();
  }

  const CodedRow& CodedAt(const char* coded, int64_t i) const {
    return *reinterpret_cast<const CodedRow*>(coded +
                                              i * CodedRow::Bytes(layout_));
  }

  // Makes the blocks, and returns the first place of each partition in them.
  StatusOr<std::vector<int64_t>> LayOut(const RowCoder& coder,
                                        const char* coded) {
    std::vector<int64_t> sizes(header_.partitions), places;
    std::vector<double> lengths(header_.partitions);
    for (int64_t i = 0; i < header_.rows * coder.copies(); ++i) {
      const CodedRow& row = CodedAt(coded, i);
      if (row.partition >= 0)
        ++sizes[row.partition], lengths[row.partition] += row.length;
      if (row.partition != CodedRow::kIrregular) continue;
      TF_RETURN_IF_ERROR(irregular_.Grow(sizeof(int64_t)));
      irregular_.data<int64_t>()[header_.irregular++] = i / coder.copies();
    }
    for (int64_t number = 0; number < header_.partitions; ++number) {
      places.push_back(header_.blocks * BlockLayout::kRows);
      header_.blocks +=
          RoundUp(sizes[number], BlockLayout::kRows) / BlockLayout::kRows;
      ends_.push_back(header_.blocks);
      weights_.push_back(coder.SquareOf(number));
      weights_.push_back(lengths[number] / std::max<int64_t>(sizes[number], 1));
    }
    TF_ASSIGN_OR_RETURN(blocks_,
                        memory_.Take((header_.blocks + 1) * layout_.bytes()));
    const float none = NAN;
    for (int64_t number = 0; number < header_.partitions; ++number) {
      for (int64_t place = places[number] + sizes[number];
           place % BlockLayout::kRows != 0; ++place)
        std::memcpy(BlockOf(place) + layout_.At(BlockLayout::kScale,
                                                place % BlockLayout::kRows),
                    &none, sizeof none);
    }
    return places;
  }

  char* BlockOf(int64_t place) const {
    return blocks_ + place / BlockLayout::kRows * layout_.bytes();
  }

  Status Scatter(int copies, const char* coded,
                 std::vector<int64_t>& next_places,
                 const Workers& workers) const {
    constexpr int64_t kStretch = 1 << 16;
    const int tasks = std::min(workers.threads(), 8);
    for (int64_t first = 0; first < header_.rows * copies; first += kStretch) {
      // Rows of one block share bytes, so a partition belongs to one task.
      TF_RETURN_IF_ERROR(workers.ForEach(tasks, [&](int64_t task) {
        for (int64_t i = first;
             i < std::min(first + kStretch, header_.rows * copies); ++i) {
          const CodedRow& row = CodedAt(coded, i);
          if (row.partition < 0 || row.partition / 8 % tasks != task) continue;
          const int64_t place = next_places[row.partition]++;
          // A failed disk turns the codes into zeros.
          if (place >= ends_[row.partition] * BlockLayout::kRows) break;
          row.CopyTo(layout_, BlockOf(place), place % BlockLayout::kRows,
                     i / copies);
        }
        return OkStatus();
      }));
    }
    return OkStatus();
  }

  const IndexRequest& request_;
  const RowSource& rows_;
  const MemoryLimit limit_;
  IndexHeader header_;
  const BlockLayout layout_;
  SpillingMemory memory_{limit_};

  std::vector<int64_t> numbers_;
  std::vector<float> origin_;
  std::vector<tensorflow::bfloat16> centres_;
  std::vector<float> weights_;
  std::vector<int64_t> ends_;
  char* blocks_ = nullptr;
  Buffer irregular_;
  std::vector<Calibration> calibration_{1};
};

TensorStream StreamOfPart(std::shared_ptr<const Build> build, IndexPart part,
                          const Workers& workers) {
  const Entry described = build->header().Describe(part);
  const auto scan = [build, part, workers,
                     size = ElementSize(described.dtype)](ChunkVisitor visit) {
    const std::string_view bytes = build->Parts()[part];
    TF_RETURN_IF_ERROR(workers.Waiting(1).ForRanges(
        bytes.size(), kChunkBytes, [&](int64_t begin, int64_t end) {
          return visit(bytes.data() + begin, (end - begin) / size);
        }));
    return build->CheckIntact();
  };
  return {described.name, described.dtype, described.shape, scan};
}

}  // namespace

IndexBuilder SearchIndexBuilder(IndexRequest request) {
  return
      [request](const RowSource& rows, const std::string& directory,
                const Workers& workers) -> StatusOr<std::vector<TensorStream>> {
        if (rows.width() > IndexHeader::kWidest || rows.rows() > UINT32_MAX)
          return InvalidArgument("a search index takes up to ", UINT32_MAX,
                                 " rows of ", IndexHeader::kWidest,
                                 " values, but there are ", rows.rows(), " of ",
                                 rows.width());
        if (rows.stored() != nullptr)
          TF_RETURN_IF_ERROR(CheckFirstUse(*rows.stored(), workers));
        const auto build = std::make_shared<Build>(request, rows, directory);
        TF_RETURN_IF_ERROR(build->Run(workers));
        std::vector<TensorStream> streams;
        for (int part = 0; part < kIndexParts; ++part)
          streams.push_back(
              StreamOfPart(build, static_cast<IndexPart>(part), workers));
        return streams;
      };
}

}  // namespace ckpt
