#include <cmath>
#include <random>

#include "cc/base/cast.h"
#include "cc/embedding/pool.h"
#include "cc/embedding/simd/screen.h"
#include "cc/read/quantized.h"
#include "cc/search/top_k.h"
#include "cc/table/memory_rows.h"
#include "cc/testing/testing.h"

namespace ckpt {
namespace {

// Small integers, so that every sum is exact and there are many ties.
std::vector<float> SmallIntegers(size_t count, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<int>(random() % 16) - 8;
  return values;
}

std::unique_ptr<RowSource> RowsOf(const std::vector<float>& values,
                                  int64_t width, DataType dtype) {
  std::string bytes(values.size() * ElementSize(dtype), '\0');
  Column column(dtype);
  ASSERT_OK(Cast(tensorflow::DT_FLOAT, values.data(), dtype, bytes.data(),
                 values.size(), Workers()));
  ASSERT_OK(column.Append(bytes.data(), values.size()));
  return ColumnRows(std::move(column), values.size() / width, {width});
}

template <typename A, typename B>
bool Agree(const A& a, const B& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](double x, double y) {
                      return x == y || std::abs(x - y) < 1e-5 ||
                             (std::isnan(x) && std::isnan(y));
                    });
}

TEST("each instruction set decodes quantized rows at any alignment") {
  std::mt19937 random;
  for (const VectorKernels& kernels : SupportedKernels()) {
    for (int width = 1; width < 150; ++width) {
      for (const auto& [coding, bits] :
           {std::pair(RowCoding::kInt8, 8), std::pair(RowCoding::kInt4, 4)}) {
        DOCTEST_INFO(std::string(kernels.name), " ", width, " ", bits + 0);
        std::vector<char> bytes(width % 7 + QuantizedRowBytes(bits, width));
        char* row = &bytes[width % 7];
        std::vector<float> expected = SmallIntegers(width, random),
                           decoded(width), sums(width);
        ASSERT(EncodeRow(bits, expected.data(), width, row));
        DecodeRow(bits, row, width, expected.data());
        kernels.decode_rows(coding, width, row, 0, 1, false, decoded.data());
        const int64_t address = reinterpret_cast<intptr_t>(row);
        kernels.add_rows({coding, width, {&address}, nullptr, 1}, sums.data());
        EXPECT((Agree(decoded, expected) && Agree(sums, expected)));
      }
    }
  }
}

TEST("each instruction set weighs rows that touch any number of cache lines") {
  std::mt19937 random;
  const std::vector<int64_t> splits = {0, 1, 130, 200};
  for (int64_t width = 1; width < 150; ++width) {
    const std::vector<float> values = SmallIntegers(50 * width, random),
                             weights = SmallIntegers(200, random);
    const auto rows = RowsOf(values, width, tensorflow::DT_FLOAT);
    std::vector<int64_t> ids(200);
    for (int64_t& id : ids) id = static_cast<int>(random() % 54) - 2;
    for (const bool weighted : {true, false}) {
      const float* const factors = weighted ? weights.data() : nullptr;
      std::vector<float> expected(3 * width), found(3 * width);
      for (int64_t i = 0, bag = 0; i < 200; ++i) {
        if (i == splits[bag + 1]) ++bag;
        for (int64_t at = 0; at < width && IsRow(ids[i], 50); ++at)
          expected[bag * width + at] +=
              (weighted ? factors[i] : 1) * values[ids[i] * width + at];
      }
      for (const VectorKernels& kernels : SupportedKernels()) {
        DOCTEST_INFO(std::string(kernels.name), " ", width);
        ASSERT_OK(Pool<float>(*rows, {ids, splits, Combiner::kSum, {}, true},
                              factors, found.data(), nullptr, Workers(),
                              kernels));
        EXPECT(found == expected);
      }
    }
  }
}

TEST("each instruction set pools and searches as the plain path does") {
  std::mt19937 random;
  for (const int64_t width : {1, 3, 8, 17, 64, 83}) {
    for (const DataType dtype :
         {tensorflow::DT_FLOAT, tensorflow::DT_HALF, tensorflow::DT_BFLOAT16}) {
      std::vector<float> values = SmallIntegers(50 * width, random);
      values[7 * width] = NAN, values[9 * width] = -INFINITY;
      const auto rows = RowsOf(values, width, dtype);
      std::vector<int64_t> ids(50), splits = {0, 0, 1, 8, 9, 10, 50};
      std::iota(ids.begin(), ids.end(), 0);
      const Bags bags{ids, splits, Combiner::kMean};
      std::vector<double> pooled(6 * width);
      ASSERT_OK(Pool<double>(*rows, bags, nullptr, pooled.data(), nullptr,
                             Workers()));

      for (const VectorKernels& kernels : SupportedKernels()) {
        DOCTEST_INFO(std::string(kernels.name), " ", width, " ",
                     DtypeName(dtype));
        std::vector<float> found(pooled.size());
        ASSERT_OK(Pool<float>(*rows, bags, nullptr, found.data(), nullptr,
                              Workers(), kernels));
        EXPECT(Agree(found, pooled));

        for (const Search& search : {Search{1, 50, Metric::kDot},
                                     {3, 4, Metric::kL2},
                                     {2, 50, Metric::kCosine},
                                     {5, 50, Metric::kL2},
                                     {40, 3, Metric::kCosine},
                                     {90, 7, Metric::kDot}}) {
          const std::vector<float> queries =
              SmallIntegers(search.queries * width, random);
          std::vector<double> wide(queries.begin(), queries.end()),
              scores(search.queries * search.k);
          std::vector<int64_t> expected(scores.size()), best(scores.size());
          found.resize(scores.size());
          ASSERT_OK(TopK(*rows, search, wide.data(), scores.data(),
                         expected.data(), Workers()));
          ASSERT_OK(TopK(*rows, search, queries.data(), found.data(),
                         best.data(), Workers(), kernels));
          EXPECT(Agree(found, scores));
          EXPECT((best == expected || search.metric == Metric::kCosine));
        }
      }
    }
  }
}

// Codes up to `top` that all round the same way. They leave the bound no room
// to spare, and those of one sign fill a short sum.
std::vector<float> HardToRound(int count, int width, int top,
                               std::mt19937& random) {
  std::vector<float> values;
  for (int row = 0; row < count; ++row) {
    const int exponent =
        random() % 4 ? 0 : static_cast<int>(random() % 180) - 140;
    const float remainder = random() % 2 ? 0.499f : -0.499f;
    const int spread = random() % 4 ? 1 + random() % (top - 1) : 1,
              sign = random() % 3;
    for (int at = 0; at < width; ++at) {
      const float code =
          at == 0 ? top : top - 1.f - random() % spread + remainder;
      values.push_back(
          std::ldexp(sign == 0 || (sign == 1 && random() % 2) ? -code : code,
                     exponent - 7));
    }
  }
  return values;
}

void ExpectScreenKeepsFloors(const VectorKernels& kernels, int bias, int width,
                             bool distance, std::mt19937& random) {
  const int panel = kernels.panel;
  const auto queries = HardToRound(64, width, 127, random);
  const Screen screen =
      Screen::For(queries.data(), 64, width, distance, panel).value();
  auto values = HardToRound(40, width, bias - 1, random);
  std::copy_n(queries.begin(), 5 * width, values.begin());
  values[7 * width + 3] = 1e30, values[8 * width + 15] = INFINITY;
  const char* rows = reinterpret_cast<const char*>(values.data());
  RoundedRows rounded;
  screen.Round(rows, 40, rounded);
  int lost = 0, ruled_out = 0;
  for (int query = 0; query < 64; ++query) {
    std::vector<float> floors(64, NAN);
    floors[query] = -INFINITY;
    std::vector<Hit> hits(40);
    hits.resize(kernels.score_few(
        {distance, width, rows, 40, &queries[query * width], 1, &floors[query]},
        hits.data()));
    for (const Hit& hit : hits) {
      floors[query] = hit.score;
      const int first = query / panel * panel;
      std::vector<int32_t> kept(40);
      kept.resize(screen.Keep(rounded, first, &floors[first], kept.data()));
      lost += !std::binary_search(kept.begin(), kept.end(), hit.row);
      ruled_out += 40 - kept.size();
    }
  }
  DOCTEST_INFO(std::string(kernels.name), " ", width, " ", distance);
  EXPECT(lost == 0);
  EXPECT(ruled_out > 64 * 40 * 5);
}

TEST("each screen keeps a row whose score is exactly a floor") {
  std::mt19937 random;
  for (const VectorKernels& kernels : SupportedKernels()) {
    const ScreenKernels* const screen = FindScreenKernels(kernels.panel);
    if (screen == nullptr) continue;
    for (const int width : {16, 17, 64, 65, 83, 128, 2048}) {
      for (const bool distance : {false, true})
        ExpectScreenKeepsFloors(kernels, screen->bias, width, distance, random);
    }
  }
}

TEST("equal rows have equal scores wherever they lie") {
  std::mt19937 random;
  for (const int width : {3, 64, 83}) {
    std::vector<float> row(width), queries(3 * width), values;
    for (float& value : row) value = std::normal_distribution<float>()(random);
    for (float& value : queries)
      value = std::normal_distribution<float>()(random);
    for (const int count : {1, 11, 13, 97, 9001}) {
      while (values.size() < count * row.size())
        values.insert(values.end(), row.begin(), row.end());
      const auto rows = RowsOf(values, width, tensorflow::DT_FLOAT);
      for (const VectorKernels& kernels : SupportedKernels()) {
        DOCTEST_INFO(std::string(kernels.name), " ", width, " ", count);
        std::vector<float> scores(3 * count);
        std::vector<int64_t> best(3 * count), in_order(3 * count);
        for (int i = 0; i < 3 * count; ++i) in_order[i] = i % count;
        ASSERT_OK(TopK(*rows, {3, count, Metric::kDot}, queries.data(),
                       scores.data(), best.data(), Workers(), kernels));
        EXPECT((best == in_order));
        EXPECT(scores[count - 1] == scores[0]);
      }
    }
  }
}

TEST("results do not depend on the number of threads") {
  std::mt19937 random;
  std::vector<float> values = SmallIntegers(64 * 20'000, random);
  for (float& value : values) value /= 7;
  const auto rows = RowsOf(values, 64, tensorflow::DT_FLOAT);
  std::vector<int64_t> ids(30'000), splits = {0, 1, 5000, 5001, 29'000, 30'000};
  for (int64_t& id : ids) id = random() % 20'000;
  std::vector<float> results[2];
  std::vector<int64_t> best[2];
  for (const int many : {0, 1}) {
    const Workers workers = ThreadWorkers(many ? 7 : 1);
    results[many].resize(5 * 64 + 900), best[many].resize(900);
    ASSERT_OK(Pool<float>(*rows, {ids, splits}, nullptr, results[many].data(),
                          nullptr, workers));
    ASSERT_OK(TopK(*rows, {9, 100, Metric::kDot}, values.data(),
                   &results[many][5 * 64], best[many].data(), workers));
  }
  EXPECT((results[0] == results[1] && best[0] == best[1]));
}

}  // namespace
}  // namespace ckpt
