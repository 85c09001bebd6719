// The reference kernels that work along an axis: reductions, scans, softmax, LayerNorm, top-k
// and search.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/strided.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

using Kind = ir::Reduce::Kind;

template <typename T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;

template <typename T>
Wide<T> Neutral(Kind kind) {
  using Limits = std::numeric_limits<T>;
  if (kind == Kind::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (kind == Kind::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kind == Kind::kProduct ? 1 : 0;
}

template <typename W>
W Combine(Kind kind, W a, W b) {
  using Wrapping = std::conditional_t<std::is_floating_point_v<W>, W, uint64_t>;
  switch (kind) {
    case Kind::kMax:
      return std::isnan(b) ? b : std::max(a, b);
    case Kind::kMin:
      return std::isnan(b) ? b : std::min(a, b);
    case Kind::kProduct:
      return static_cast<W>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case Kind::kSum:
    case Kind::kMean:
      break;
  }
  return static_cast<W>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
}

// Orders numbers with NaN as the largest.
template <typename T>
bool IsAbove(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

// Returns an unsigned number that is ordered as IsAbove orders x.
template <typename T>
uint64_t SortKey(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(x)) return UINT64_MAX << 29;  // A float has no bits below these.
    const auto size = std::bit_cast<uint64_t>(std::abs(double{x}));
    return x < 0 ? kSign - size : kSign + size;
  } else {
    return static_cast<uint64_t>(int64_t{x}) ^ kSign;
  }
}

// Sorts the indices of `keys` by rising key, with a radix sort. Ties keep their order.
void SortByKeys(const std::vector<uint64_t>& keys, Ints& order) {
  constexpr int kDigitBits = 11;
  constexpr uint64_t kDigitMask = (1 << kDigitBits) - 1;
  uint64_t varying = 0;
  for (const uint64_t key : keys) varying |= key ^ keys[0];
  Ints sorted(order.size());
  while (varying != 0) {
    CheckDeadline();
    const int shift = std::countr_zero(varying);
    varying &= ~(kDigitMask << shift);
    std::array<int64_t, kDigitMask + 1> places{};
    for (const uint64_t key : keys) ++places[key >> shift & kDigitMask];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
    for (const int64_t i : order) sorted[places[keys[i] >> shift & kDigitMask]++] = i;
    std::swap(order, sorted);
  }
}

// Calls visit(offset, extent, stride) for each line along `axis`.
template <typename Visitor>
void ForEachLine(const Ints& shape, int axis, Visitor visit) {
  const AroundAxis x(shape, axis);
  DeadlineTicker ticker;
  for (int64_t outer = 0; outer < x.outer; ++outer) {
    for (int64_t inner = 0; inner < x.inner; ++inner) {
      ticker.Tick(x.extent);
      visit(outer * x.extent * x.inner + inner, x.extent, x.inner);
    }
  }
}

}  // namespace

void Run(const ir::Reduce& op, const Call& call) {
  const Ints& shape = call.in[0].shape();
  const StridedLoops<2> loops(shape, {DenseStrides(shape), BroadcastStrides(call.out[0].shape())});
  const int64_t count = call.in[0].size() / call.out[0].size();
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    std::vector<Wide<T>> results(call.out[0].size(), Neutral<T>(op.kind));
    const T* in = call.in[0].data<T>();
    const auto row = loops.row();
    const Kind kind = op.kind;
    loops.ForRows([&](const auto& at) {
      Wide<T>* out = results.data() + at[1];
      if (row.strides[1] == 0) {
        *out = std::accumulate(in + at[0], in + at[0] + row.extent, *out,
                               [kind](Wide<T> a, T b) { return Combine<Wide<T>>(kind, a, b); });
      } else {
        for (int64_t i = 0; i < row.extent; ++i)
          out[i] = Combine<Wide<T>>(kind, out[i], in[at[0] + i]);
      }
    });
    const bool divides = op.kind == Kind::kMean && (count > 0 || std::is_floating_point_v<T>);
    std::ranges::transform(results, call.out[0].data<T>(),
                           [&](Wide<T> x) { return static_cast<T>(divides ? x / count : x); });
  });
}

void Run(const ir::Scan& op, const Call& call) {
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    const T* in = call.in[0].data<T>();
    T* out = call.out[0].data<T>();
    ForEachLine(call.in[0].shape(), op.axis, [&](int64_t at, int64_t extent, int64_t stride) {
      Wide<T> result = Neutral<T>(op.kind);
      for (int64_t i = 0; i < extent; ++i, at += stride) {
        result = Combine<Wide<T>>(op.kind, result, in[at]);
        out[at] = static_cast<T>(result);
      }
    });
  });
}

void Run(const ir::Softmax& op, const Call& call) {
  VisitFloat(call.in[0].dtype(), [&]<typename T>(T) {
    const T* in = call.in[0].data<T>();
    T* out = call.out[0].data<T>();
    ForEachLine(call.in[0].shape(), op.axis, [&](int64_t at, int64_t extent, int64_t stride) {
      T top = in[at];
      for (int64_t i = 1; i < extent; ++i) top = std::max(top, in[at + i * stride]);
      double total = 0;
      for (int64_t i = 0; i < extent; ++i)
        total += out[at + i * stride] = std::exp(in[at + i * stride] - top);
      for (int64_t i = 0; i < extent; ++i) out[at + i * stride] /= total;
    });
  });
}

void Run(const ir::LayerNorm& op, const Call& call) {
  VisitFloat(call.in[0].dtype(), [&]<typename T>(T) {
    const int64_t extent = call.in[0].shape().back();
    for (int64_t at = 0; at < call.in[0].size(); at += extent) {
      const std::span<const T> row(call.in[0].data<T>() + at, extent);
      const double mean = std::accumulate(row.begin(), row.end(), 0.0) / extent;
      double squares = 0;
      for (T x : row) squares += (x - mean) * (x - mean);
      const double deviation = std::sqrt(squares / extent + op.epsilon);
      std::ranges::transform(row, call.out[0].data<T>() + at,
                             [&](T x) { return static_cast<T>((x - mean) / deviation); });
    }
  });
}

void Run(const ir::TopK& op, const Call& call) {
  const int64_t k = call.out[0].shape()[op.axis];
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    const T* in = call.in[0].data<T>();
    T* values = call.out[0].data<T>();
    auto* indices = call.out[1].data<int64_t>();
    Ints order;
    DeadlineTicker ticker;
    ForEachLine(call.in[0].shape(), op.axis, [&](int64_t at, int64_t extent, int64_t stride) {
      if (k == 1) {  // An arg max may run for every pixel of an image, so it does not sort.
        int64_t best = 0;
        T top = in[at];
        for (int64_t i = 1; i < extent; ++i) {
          const T value = in[at + i * stride];
          const bool is_better = op.largest ? IsAbove(value, top) : IsAbove(top, value);
          best = is_better ? i : best;
          top = is_better ? value : top;
        }
        *values++ = top;
        *indices++ = best;
        return;
      }
      order.resize(extent);
      std::iota(order.begin(), order.end(), 0);
      // A heap is quicker for a short line, or for a few of many. The bounds are estimates.
      if (extent >= 1024 && k >= extent / 32) {
        std::vector<uint64_t> keys(extent);
        for (int64_t i = 0; i < extent; ++i) {
          ticker.Tick();
          keys[i] = SortKey(in[at + i * stride]) ^ (op.largest ? UINT64_MAX : 0);
        }
        SortByKeys(keys, order);
      } else {
        std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int64_t i, int64_t j) {
          ticker.Tick();
          const T a = in[at + i * stride];
          const T b = in[at + j * stride];
          return IsAbove(a, b) ? op.largest : IsAbove(b, a) ? !op.largest : i < j;
        });
      }
      const int64_t to = at / (extent * stride) * k * stride + at % stride;
      for (int64_t i = 0; i < k; ++i) {
        values[to + i * stride] = in[at + order[i] * stride];
        indices[to + i * stride] = order[i];
      }
    });
  });
}

void Run(const ir::BestClass&, const Call& call) {
  const int64_t columns = call.in[0].shape().back();
  for (int64_t row = 0; row < call.out[0].size(); ++row) {
    const std::span logits(call.in[0].data<float>() + row * columns, columns);
    const auto best = std::ranges::max_element(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - *best);
    call.out[0].data<float>()[row] = static_cast<float>(1 / total);
    call.out[1].data<int64_t>()[row] = std::isnan(total) ? 0 : best - logits.begin();
  }
}

void Run(const ir::Search& op, const Call& call) {
  const int64_t extent = call.in[0].shape()[1];
  const int64_t count = call.in[1].shape()[1];
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    const T* values = call.in[1].data<T>();
    auto* places = call.out[0].data<int64_t>();
    DeadlineTicker ticker;
    for (int64_t i = 0; i < call.out[0].size(); ++i) {
      ticker.Tick();
      const std::span<const T> line(call.in[0].data<T>() + i / count * extent, extent);
      const auto is_before = [&](T element) {
        return op.right ? !IsAbove(element, values[i]) : IsAbove(values[i], element);
      };
      places[i] = std::ranges::partition_point(line, is_before) - line.begin();
    }
  });
}

}  // namespace skiff::reference
