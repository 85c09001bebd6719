// The reference kernels for matrix multiplication, attention and matrix inversion.
#include <algorithm>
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
    const auto term = [&](int64_t k, int64_t j) {
      return static_cast<Sum>(a[k]) * static_cast<Sum>(b[k * columns + j]);
    };
    // Four terms at a time spare most of the loads and stores of the sums.
    int64_t k = 0;
    for (; k + 4 <= depth; k += 4) {
      for (int64_t j = 0; j < columns; ++j)
        sums[j] = sums[j] + term(k, j) + term(k + 1, j) + term(k + 2, j) + term(k + 3, j);
    }
    for (; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) sums[j] += term(k, j);
    }
    for (Sum sum : sums) *out++ = static_cast<T>(sum);
  } while (Advance(row, shape));
}

// Inverts by Gauss-Jordan elimination in place, with partial pivoting.
template <typename T>
void Invert(const T* matrix, int64_t n, T* inverse) {
  std::vector<std::vector<double>> rows(n);
  for (int64_t i = 0; i < n; ++i) rows[i].assign(matrix + i * n, matrix + (i + 1) * n);
  Ints origins(n);  // The row of the matrix that each row began as.
  std::iota(origins.begin(), origins.end(), 0);
  for (int64_t i = 0; i < n; ++i) {
    CheckDeadline();
    const auto best = std::max_element(
        rows.begin() + i, rows.end(),
        [i](const auto& a, const auto& b) { return std::abs(a[i]) < std::abs(b[i]); });
    std::swap(origins[i], origins[best - rows.begin()]);
    std::swap(rows[i], *best);
    // Column i is about to become one of the identity, so it holds one of the inverse instead.
    const double pivot = std::exchange(rows[i][i], 1);
    Check(pivot != 0, "the matrix is singular");
    for (double& value : rows[i]) value /= pivot;
    for (int64_t other = 0; other < n; ++other) {
      if (other == i) continue;
      const double factor = std::exchange(rows[other][i], 0);
      for (int64_t j = 0; j < n; ++j) rows[other][j] -= factor * rows[i][j];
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
