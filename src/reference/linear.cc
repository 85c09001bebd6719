// The reference kernels for matrix multiplication, attention and matrix inversion.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/strided.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

// Returns the offset of `index`, which may be shorter than the strides.
int64_t OffsetOf(const Ints& index, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// Taking this many terms at a time spares most of the loads and stores of their sums.
constexpr int64_t kTerms = 8;

// Adds `count` rows of b, each times its element of a, to a row of sums.
template <typename Sum, typename T>
void AddRows(const T* a, const T* b, int64_t count, std::span<Sum> row) {
  Sum* __restrict sums = row.data();
  const int64_t columns = std::ssize(row);
  for (; count >= kTerms; count -= kTerms, a += kTerms, b += kTerms * columns) {
    std::array<Sum, kTerms> factors{};
    std::copy_n(a, kTerms, factors.begin());
    for (int64_t j = 0; j < columns; ++j) {
      Sum sum = sums[j];
      for (int64_t k = 0; k < kTerms; ++k) sum += factors[k] * static_cast<Sum>(b[k * columns + j]);
      sums[j] = sum;
    }
  }
  for (int64_t k = 0; k < count; ++k) {
    for (int64_t j = 0; j < columns; ++j)
      sums[j] += static_cast<Sum>(a[k]) * static_cast<Sum>(b[k * columns + j]);
  }
}

template <typename T>
void Multiply(const Call& call) {
  using Sum = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  const Ints& shape = call.out[0].shape();
  const Ints a_strides = BroadcastStrides(call.in[0].shape());
  Ints b_strides = BroadcastStrides(call.in[1].shape());
  b_strides.resize(b_strides.size() - 2);
  b_strides.resize(shape.size());  // The second operand does not move with the row.
  const int64_t depth = call.in[0].shape().back();
  const int64_t columns = shape.back();
  T* out = call.out[0].data<T>();
  std::vector<Sum> sums;
  Ints row(shape.size() - 1);
  do {
    CheckDeadline();
    const T* a = call.in[0].data<T>() + OffsetOf(row, a_strides);
    const T* b = call.in[1].data<T>() + OffsetOf(row, b_strides);
    sums.assign(columns, 0);
    AddRows(a, b, depth, std::span(sums));
    for (Sum sum : sums) *out++ = static_cast<T>(sum);
  } while (Advance(row, shape));
}

using Matrix = std::vector<std::vector<double>>;

// Does the steps of Gauss-Jordan elimination from column `first` to `end`, on those columns alone.
// `origins` follows the rows as they are swapped.
void EliminateStrip(Matrix& rows, int64_t first, int64_t end, Ints& origins) {
  for (int64_t i = first; i < end; ++i) {
    const auto best = std::max_element(
        rows.begin() + i, rows.end(),
        [i](const auto& a, const auto& b) { return std::abs(a[i]) < std::abs(b[i]); });
    std::swap(origins[i], origins[best - rows.begin()]);
    std::swap(rows[i], *best);
    // Column i is about to become one of the identity, so it holds one of the inverse instead.
    const double pivot = std::exchange(rows[i][i], 1);
    Check(pivot != 0, "the matrix is singular");
    for (int64_t j = first; j < end; ++j) rows[i][j] /= pivot;
    for (std::vector<double>& other : rows) {
      if (&other == &rows[i]) continue;
      const double factor = std::exchange(other[i], 0);
      for (int64_t j = first; j < end; ++j) other[j] -= factor * rows[i][j];
    }
  }
}

// Inverts in place, with partial pivoting. An eliminated strip holds the factors by which its rows
// are added to the other columns. A small matrix is a single strip.
template <typename T>
void Invert(const T* matrix, int64_t n, T* inverse) {
  Matrix rows(n);
  for (int64_t i = 0; i < n; ++i) rows[i].assign(matrix + i * n, matrix + (i + 1) * n);
  Ints origins(n);  // The row of the matrix that each row began as.
  std::iota(origins.begin(), origins.end(), 0);
  const int64_t width = n <= 8 * kTerms ? n : kTerms;
  std::vector<double> pivot_rows;
  for (int64_t first = 0; first < n; first += width) {
    CheckDeadline();
    const int64_t count = std::min(width, n - first);
    EliminateStrip(rows, first, first + count, origins);
    if (count == n) break;
    pivot_rows.clear();
    for (int64_t i = first; i < first + count; ++i) {
      pivot_rows.insert(pivot_rows.end(), rows[i].begin(), rows[i].end());
      std::fill_n(rows[i].begin(), first, 0);
      std::fill(rows[i].begin() + first + count, rows[i].end(), 0);
    }
    for (std::vector<double>& row : rows) {
      std::array<double, kTerms> factors{};
      std::copy_n(row.begin() + first, count, factors.begin());
      AddRows(factors.data(), pivot_rows.data(), count, std::span(row));
      std::copy_n(factors.begin(), count, row.begin() + first);
    }
  }
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) inverse[i * n + origins[j]] = static_cast<T>(rows[i][j]);
  }
}

}  // namespace

void Run(const ir::MatMul&, const Call& call) {
  VisitType(call.in[0].dtype(), [&]<typename T>(T) { Multiply<T>(call); });
}

void Run(const ir::Attention& op, const Call& call) {
  const Ints& shape = call.in[0].shape();
  const int64_t keys = call.in[1].shape()[2];
  const int64_t width = call.in[2].shape()[3];
  const Ints bias_strides = call.in.size() > 3 ? BroadcastStrides(call.in[3].shape()) : Ints();
  const float* q = call.in[0].data<float>();
  std::vector<double> scores(keys);
  Ints query(3);  // The index is (batch, head, position).
  do {
    CheckDeadline();
    const int64_t first_key = (query[0] * shape[1] + query[1]) * keys;
    const float* k = call.in[1].data<float>() + first_key * shape[3];
    const float* v = call.in[2].data<float>() + first_key * width;
    double top = -INFINITY;
    for (int64_t t = 0; t < keys; ++t) {
      double dot = 0;
      for (int64_t d = 0; d < shape[3]; ++d) dot += static_cast<double>(q[d]) * k[t * shape[3] + d];
      auto score = static_cast<float>(dot * op.scale);
      if (!bias_strides.empty())
        score += call.in[3].data<float>()[OffsetOf(query, bias_strides) + t * bias_strides[3]];
      scores[t] = score;
      top = std::max(top, scores[t]);
    }
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - top);
    float* out = call.out[0].data<float>() +
                 ((query[0] * shape[2] + query[2]) * shape[1] + query[1]) * width;
    for (int64_t e = 0; e < width; ++e) {
      double sum = 0;
      for (int64_t t = 0; t < keys; ++t) sum += scores[t] / total * v[t * width + e];
      out[e] = static_cast<float>(sum);
    }
    q += shape[3];
  } while (Advance(query, shape));
}

void Run(const ir::Inverse&, const Call& call) {
  const int64_t n = call.in[0].shape().back();
  VisitFloat(call.in[0].dtype(), [&]<typename T>(T) {
    for (int64_t at = 0; at < call.in[0].size(); at += n * n)
      Invert(call.in[0].data<T>() + at, n, call.out[0].data<T>() + at);
  });
}

}  // namespace skiff::reference
