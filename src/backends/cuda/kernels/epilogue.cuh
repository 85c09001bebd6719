// Runs an epilogue on a thread's results, which are kRows rows of kVectorSize columns, and stores
// them. The epilogue is data, and all those results share one branch for each of its functions.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {

// The constants of a Rescale for kWidth adjacent columns.
template <int kWidth>
struct Rescaler {
  struct alignas(std::min(kWidth, 4) * sizeof(float)) Row {
    float at[kWidth];
  };

  __device__ static Rescaler Load(const Rescale& rescale, int column) {
    const auto load = [&](const float* constants, float otherwise) {
      Row row;
#pragma unroll
      for (float& value : row.at) value = otherwise;
      if (constants != nullptr) row = *reinterpret_cast<const Row*>(constants + column);
      return row;
    };
    return {load(rescale.scale, 1), load(rescale.bias, -0.0F)};
  }

  // This one stands for the tail's `a` and `b` too.
  __device__ static Rescaler Load(const FixedEpilogue& epilogue, int column) {
    auto [scale, bias] = Load(epilogue.rescale, column);
#pragma unroll
    for (int e = 0; e < kWidth; ++e) {
      bias.at[e] = epilogue.tail.b * scale.at[e] + epilogue.rescale_unit * bias.at[e];
      scale.at[e] *= epilogue.tail.a;
    }
    return {scale, bias};
  }

  // `x` has so many rows of these columns.
  template <int kRows>
  __device__ void Apply(float* x) const {
#pragma unroll
    for (int i = 0; i < kRows * kWidth; ++i)
      x[i] = x[i] * scale.at[i % kWidth] + bias.at[i % kWidth];
  }

  Row scale;
  Row bias;
};

// T is the type of the weights, if the kernel is a GEMM that takes a residual. A negative row index
// marks a row past the end, which is not stored.
template <int kRows, typename T = void>
class EpilogueRunner {
 public:
  using Rows = int[kRows];
  using Values = Floats[kRows];

  EpilogueRunner() = default;
  // `count` is how many columns there are from `column` on.
  __device__ EpilogueRunner(const EpilogueArgs& epilogue, int column, int count)
      : epilogue_(&epilogue), column_(column), count_(count) {}

  // This reads only constants, so it may come before AwaitInputs.
  __device__ void FetchConstants() {
    const bool has_columns = count_ > 0;
    constants_ =
        Rescaler<kVectorSize>::Load(Rescale{kHasScale && has_columns ? epilogue_->scale : nullptr,
                                            has_columns ? epilogue_->bias : nullptr},
                                    column_);
  }

  __device__ void FetchResidual(const Rows& rows) {
    const Matrix& residual = epilogue_->residual;
    if (residual.data == nullptr || count_ <= 0) return;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int at = OffsetOfResidual(*epilogue_, max(rows[r], 0), column_);
      if constexpr (kOnFloats) {
        residual_[r] = Vector<float>::Load(residual.data, at);
      } else {
        residual_[r] = NarrowVector::Load(residual.data, residual.type.dtype, at);
      }
    }
  }

  __device__ void Run(const Rows& rows, Values& x) const {
    if (count_ <= 0) return;
#pragma unroll
    for (Floats& row : x) constants_.template Apply<1>(row);
    if (kHasResidual && epilogue_->is_residual_first) AddResidual(x);
#pragma unroll 1
    for (int i = 0; i < epilogue_->op_count; ++i) RunOp(epilogue_->ops[i], rows, x);
    if (epilogue_->has_tail) {
      const Tail& tail = epilogue_->tail;
      Each(x, [&](float v, int) { return Clamp(tail.a * v + tail.b, tail.low, tail.high); });
      if (const Encoding& type = epilogue_->out.type; type.scale != 0) {
        if (type.dtype == DType::kInt8) return StoreBytes(rows, x);
        Each(x, [&](float v, int) { return v + kRounder - kRounder; });
      }
    }
    Store(rows, x);
  }

  // This is for kernels that have no work to overlap the fetches with.
  __device__ void FetchAndRun(const Rows& rows, Values& x) {
    FetchConstants();
    Run(rows, x);
  }

 private:
  static constexpr bool kHasResidual = !std::is_void_v<T>;
  static constexpr bool kOnFloats = std::is_same_v<T, float>;
  static constexpr bool kHasScale = !kOnFloats;

  template <typename Function>
  __device__ static void Each(Values& x, Function function) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) x[r][e] = function(x[r][e], e);
    }
  }

  __device__ void AddResidual(Values& x) const {
    const Encoding& type = epilogue_->residual.type;
    const auto add = [&](auto unpack) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Floats y;
        unpack(residual_[r], y);
#pragma unroll
        for (int e = 0; e < kVectorSize; ++e) x[r][e] += (kOnFloats ? 1 : type.unit()) * y[e];
      }
    };
    if constexpr (kOnFloats) {
      add([](const auto& vector, Floats& y) { vector.Unpack(y); });
    } else if (type.dtype == DType::kFloat16) {
      add([](const auto& vector, Floats& y) { vector.Unpack(DType::kFloat16, y); });
    } else {
      add([](const auto& vector, Floats& y) { vector.Unpack(DType::kInt8, y); });
    }
  }

  __device__ void RunOp(const EpilogueArgs::Op& op, const Rows& rows, Values& x) const {
    using Kind = EpilogueArgs::Kind;
    const float a = op.a;
    const float b = op.b;
    const Kind kind = op.kind;
    if (kind == Kind::kHardSwish) {
      Each(x, [&](float v, int) { return HardSwish(v, a, b); });
    } else if (kind == Kind::kClamp) {
      Each(x, [&](float v, int) { return Clamp(v, a, b); });
    } else if (kind == Kind::kRescale) {
      const auto rescaler = Rescaler<kVectorSize>::Load(epilogue_->rescale, column_);
#pragma unroll
      for (Floats& row : x) rescaler.template Apply<1>(row);
    } else if (kind == Kind::kStoreQuantized) {
      StoreQuantizedCopy(rows, x);
    } else if (kHasResidual && kind == Kind::kAddResidual) {
      AddResidual(x);
    } else if (kind == Kind::kAffine) {
      Each(x, [&](float v, int) { return a * v + b; });
    } else if (kind == Kind::kSwish || kind == Kind::kSigmoid) {
      Each(x, [&](float v, int) { return (kind == Kind::kSwish ? v : 1) * Sigmoid(a * v); });
    } else if (kind == Kind::kGelu) {
      Each(x, [&](float v, int) { return Gelu(v); });
    } else if (kind == Kind::kHardSigmoid) {
      Each(x, [&](float v, int) { return HardSigmoid(v, a, b); });
    } else if (kind == Kind::kQuantize) {
      Each(x, [&](float v, int) { return Quantize(v, a, b); });
    } else if (kind == Kind::kLeakyRelu) {
      Each(x, [&](float v, int) { return v < 0 ? a * v : v; });
    } else {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Floats y;
        LoadFloats(epilogue_->operands[op.operand], max(rows[r], 0), column_, count_, y);
#pragma unroll
        for (int e = 0; e < kVectorSize; ++e)
          x[r][e] = kind == Kind::kAdd ? a * x[r][e] + b * y[e] : x[r][e] * y[e];
      }
    }
  }

  // The host asks for such a copy only where it is made of whole vectors.
  __device__ void StoreQuantizedCopy(const Rows& rows, const Values& x) const {
    const auto& [rescale, quantization, to] = epilogue_->quantized;
    const auto rescaler = Rescaler<kVectorSize>::Load(rescale, column_);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (rows[r] < 0) continue;
      Floats y;
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) y[e] = x[r][e];
      rescaler.template Apply<1>(y);
      Quantize(quantization, y);
      const int at = OffsetOf(to, rows[r], column_);
      to.type.dtype == DType::kInt8 ? Vector<int8_t>::Store(to.data, at, y)
                                    : Vector<__half>::Store(to.data, at, y);
    }
  }

  __device__ void StoreBytes(const Rows& rows, const Values& x) const {
    const Matrix& out = epilogue_->out;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (rows[r] < 0) continue;
      auto* to = static_cast<uint8_t*>(out.data) + OffsetOf(out, rows[r], column_);
      uint64_t bytes = PackBytes(x[r]) | uint64_t{PackBytes(x[r] + 4)} << 32;
      if (out.aligned && count_ >= kVectorSize) {
        *reinterpret_cast<uint64_t*>(to) = bytes;
        continue;
      }
#pragma unroll 1
      for (int e = 0; e < min(count_, kVectorSize); ++e, bytes >>= 8)
        to[e * out.column_stride] = bytes;
    }
  }

  // In a GEMM, four adjacent lanes hold adjacent columns of the same rows. They trade values, so
  // that each of their unaligned stores writes four adjacent elements, and not four sectors.
  __device__ void StoreAsQuad(const Rows& rows, const Values& x) const {
    const Matrix& out = epilogue_->out;
    const int lane = threadIdx.x % 4;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int at = OffsetOf(out, max(rows[r], 0), column_ - lane * kVectorSize) + lane;
#pragma unroll
      for (int first = 0; first < kVectorSize; first += 4) {
        float v[] = {x[r][first], x[r][first + 1], x[r][first + 2], x[r][first + 3]};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int bit = 1 << i / 2;
          const int low = i % 2 * (3 - bit);
          const float got = __shfl_xor_sync(kWholeWarp, lane & bit ? v[low] : v[low + bit], bit);
          v[low] = lane & bit ? got : v[low];
          v[low + bit] = lane & bit ? v[low + bit] : got;
        }
        if (rows[r] < 0) continue;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          StoreFloat(out.data, out.type.dtype, at + i * kVectorSize + first, v[i]);
      }
    }
  }

  // A lane's floats are one sector, but a store takes only half of them. So two lanes trade halves,
  // and write each of their sectors together.
  __device__ void StoreAsPair(const Rows& rows, const Values& x) const {
    const Matrix& out = epilogue_->out;
    const int odd = threadIdx.x % 2;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      float first[4], second[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const float got = __shfl_xor_sync(kWholeWarp, odd ? x[r][e] : x[r][e + 4], 1);
        first[e] = odd ? got : x[r][e];
        second[e] = odd ? x[r][e + 4] : got;
      }
      if (rows[r] < 0) continue;
      auto* to = reinterpret_cast<float4*>(static_cast<float*>(out.data) +
                                           OffsetOf(out, rows[r], column_ - 4 * odd));
      to[0] = {first[0], first[1], first[2], first[3]};
      to[2] = {second[0], second[1], second[2], second[3]};
    }
  }

  __device__ void Store(const Rows& rows, const Values& x) const {
    const Matrix& out = epilogue_->out;
    const bool half = out.type.dtype == DType::kFloat16;
    const bool is_quad_whole =
        kHasResidual && count_ + static_cast<int>(threadIdx.x % 4) * kVectorSize >= 4 * kVectorSize;
    if (is_quad_whole && out.aligned && !half) return StoreAsPair(rows, x);
    if (out.aligned && count_ >= kVectorSize) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (rows[r] < 0) continue;
        const int at = OffsetOf(out, rows[r], column_);
        half ? Vector<__half>::Store(out.data, at, x[r]) : Vector<float>::Store(out.data, at, x[r]);
      }
      return;
    }
    if (is_quad_whole && out.column_stride == 1) return StoreAsQuad(rows, x);
    int starts[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) starts[r] = OffsetOf(out, max(rows[r], 0), column_);
    if (kHasResidual && out.aligned && count_ == kVectorSize / 2) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Floats& v = x[r];
        if (rows[r] < 0) continue;
        if (half) {
          static_cast<uint2*>(out.data)[starts[r] / 4] = {PackHalves(v[0], v[1]),
                                                          PackHalves(v[2], v[3])};
        } else {
          static_cast<float4*>(out.data)[starts[r] / 4] = {v[0], v[1], v[2], v[3]};
        }
      }
      return;
    }
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) {
      if (e >= count_) return;
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (rows[r] >= 0)
          StoreFloat(out.data, out.type.dtype, starts[r] + e * out.column_stride, x[r][e]);
      }
    }
  }

  const EpilogueArgs* epilogue_;
  int column_;
  int count_;
  Rescaler<kVectorSize> constants_;  // These are the first scale and bias.
  std::conditional_t<kOnFloats, Vector<float>, NarrowVector> residual_[kRows];
};

// Applies what follows the bias and the residual in a fixed epilogue. Only the caller knows the
// columns of `x`, so it supplies the function that rescales them.
template <bool kMayBeGelu, int kCount, typename Function>
__device__ void Activate(const FixedEpilogue& epilogue, float (&x)[kCount], Function rescale) {
  using Kind = EpilogueArgs::Kind;
  const auto each = [&](auto function) {
#pragma unroll
    for (float& v : x) v = function(v);
  };
  const auto [kind, operand, a, b] = epilogue.activation;
  if (kind == Kind::kHardSwish) {
    each([a = a, b = b](float v) { return HardSwish(v, a, b); });
  } else if (kind == Kind::kClamp) {
    each([a = a, b = b](float v) { return Clamp(v, a, b); });
  } else if (kind == Kind::kSwish) {
    each([a = a](float v) { return Swish(v, a); });
  } else if (kMayBeGelu && kind == Kind::kGelu) {
    each([](float v) { return Gelu(v); });
  }
  const Tail& tail = epilogue.tail;
  if (epilogue.rescale) {
    rescale();
  } else if (tail.a != 1 || tail.b != 0) {
    each([&](float v) { return tail.a * v + tail.b; });
  }
  if (tail.low != -INFINITY) each([&](float v) { return MaxOrNan(v, tail.low); });
  if (tail.high != INFINITY) each([&](float v) { return MinOrNan(v, tail.high); });
}

// Rounds what Activate left, if it is to be stored as halves with a scale.
template <int kCount>
__device__ void RoundIfScaled(const Encoding& type, float (&x)[kCount]) {
  if (type.scale == 0) return;
#pragma unroll
  for (float& v : x) v = v + kRounder - kRounder;
}

}  // namespace skiff::cuda
