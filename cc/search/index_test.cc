#include <random>

#include "cc/base/cast.h"
#include "cc/search/index_builder.h"
#include "cc/search/partitions.h"
#include "cc/search/search_index.h"
#include "cc/table/memory_rows.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

std::vector<float> NormalValues(size_t count, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

double PlainDot(const float* left, const float* right, int64_t width) {
  return std::inner_product(left, left + width, right, 0.0);
}

TEST("each instruction set multiplies a query with the centres") {
  std::mt19937 random;
  for (const int64_t width : {8, 16, 24, 72, 304}) {
    for (const int64_t count : {1, 3, 4, 9}) {
      const std::vector<float> query = NormalValues(width, random);
      std::vector<float> rows = NormalValues(count * width, random),
                         found(count);
      std::vector<tensorflow::bfloat16> stored;
      for (float& value : rows) value = stored.emplace_back(value);
      for (const VectorKernels& set : SupportedKernels()) {
        DOCTEST_INFO(std::string(set.name), " ", width);
        const CodeKernels& kernels = CodeKernelsLike(set);
        kernels.dot_rows(query.data(), width,
                         reinterpret_cast<const char*>(stored.data()), count,
                         found.data());
        for (int64_t i = 0; i < count; ++i) {
          const float* const row = &rows[i * width];
          const double expected = PlainDot(query.data(), row, width);
          EXPECT(std::abs(found[i] - expected) < 1e-4);
          EXPECT(std::abs(kernels.dot(query.data(), row, width) - expected) <
                 1e-4);
        }
      }
    }
  }
}

// Its first row has the largest codes, its second the least, and its last place
// holds no row.
struct RandomBlock {
  RandomBlock(BlockLayout layout, std::mt19937& random)
      : bytes(layout.bytes() + 1, '\0') {
    for (int place = 0; place < BlockLayout::kRows; ++place) {
      for (int64_t at = 0; at < layout.width; ++at) {
        const int code = place > 1 ? random() % 4 : place == 0 ? 3 : 0;
        levels[place].push_back(kCodeLevels[code]);
        data()[at / 2 * 16 + BlockLayout::ByteOf(place)] |=
            code << (at % 2 * 2 + BlockLayout::ShiftOf(place));
      }
      const float fields[] = {place == 31 ? NAN : 0.5f, 1.f * place, 2};
      for (const auto field :
           {BlockLayout::kScale, BlockLayout::kAlong, BlockLayout::kError})
        std::memcpy(data() + layout.At(field, place), &fields[field], 4);
    }
  }
  char* data() { return &bytes[1]; }

  std::string bytes;
  std::vector<float> levels[BlockLayout::kRows];
};

TEST("each instruction set scans a block of any width as the formula says") {
  std::mt19937 random;
  for (const int64_t width : {8, 16, 24, 40, 304, 512, 520, 1032, 4096}) {
    const BlockLayout layout{width};
    RandomBlock block(layout, random);
    // Equal values give the sums that come closest to overflowing.
    for (const auto& query :
         {NormalValues(width, random), std::vector<float>(width, 1)}) {
      for (const VectorKernels& set : SupportedKernels()) {
        DOCTEST_INFO(std::string(set.name), " ", width);
        const CodeKernels& kernels = CodeKernelsLike(set);
        std::vector<uint8_t> table(layout.code_bytes());
        const float step =
            kernels.make_table(query.data(), width, table.data());
        float found[BlockLayout::kRows];
        const uint32_t reached =
            kernels.scan_block({layout, table.data(), step, -3, 0.25, 1.5},
                               block.data(), block.data(), 4, found);
        for (int place = 0; place < 31; ++place) {
          const double product =
              PlainDot(query.data(), block.levels[place].data(), width);
          EXPECT(std::abs(found[place] - (0.25 * place + 0.5 * product - 3)) <=
                 step * width / 8);
          EXPECT((reached >> place & 1) == (found[place] + 3 > 4));
        }
        EXPECT((reached >> 31) == 0);
      }
    }
  }
}

TEST("an index's space keeps products, and spreads a lone value") {
  std::mt19937 random;
  for (const int64_t width : {1, 7, 8, 100, 129, 300, 4096}) {
    const IndexSpace space(std::vector<float>(width), 5);
    std::vector<float> any = NormalValues(width, random), lone(width),
                       first(space.width()), second(space.width());
    lone.back() = 1;
    space.Place(any.data(), 2, first.data());
    space.Place(lone.data(), 1, second.data());
    EXPECT(std::abs(PlainDot(first.data(), second.data(), space.width()) -
                    2 * any.back()) < 1e-4);
    for (const float value : second)
      EXPECT(std::abs(value) < 6 / std::sqrt(space.width()));
  }
}

TEST("two levels of centres find nearly the nearest one") {
  std::mt19937 random;
  const std::vector<float> values = NormalValues(60'000 * 8, random);
  const auto partitions = Partitions::Train(
      BorrowedRows(tensorflow::DT_FLOAT, values.data(), 60'000, {8}),
      {5000, false, 0, [](double) {}}, ThreadWorkers(2));
  ASSERT_OK(partitions.status());
  EXPECT(std::abs(partitions->size() - 5000) < 250);
  std::vector<int64_t> found(500);
  ASSERT_OK(partitions->Nearest(values.data(), 500, 1, found.data()));
  int right = 0;
  for (int i = 0; i < 500; ++i) {
    std::vector<double> costs;
    for (int64_t number = 0; number < partitions->size(); ++number) {
      const float* const centre = &partitions->centres()[number * 8];
      costs.push_back(PlainDot(centre, centre, 8) -
                      2 * PlainDot(centre, &values[i * 8], 8));
    }
    right += costs[found[i]] == *std::min_element(costs.begin(), costs.end());
  }
  EXPECT(right > 450);
}

TEST("an index does not depend on the number of threads") {
  std::mt19937 random;
  const std::vector<float> values = NormalValues(9000 * 130, random);
  const BorrowedRows rows(tensorflow::DT_FLOAT, values.data(), 9000, {130});
  const auto bytes_with = [&](const Workers& workers) {
    std::string bytes;
    const auto parts =
        SearchIndexBuilder({Metric::kDot})(rows, NewDirectory(), workers);
    ASSERT_OK(parts.status());
    for (const TensorStream& part : *parts) {
      ASSERT_OK(part.scan([&](const void* chunk, int64_t count) {
        bytes.append(static_cast<const char*>(chunk),
                     count * ElementSize(part.dtype));
        return OkStatus();
      }));
    }
    return bytes;
  };
  EXPECT((bytes_with(Workers()) == bytes_with(ThreadWorkers(5))));
}

}  // namespace
}  // namespace ckpt
