// Runs an epilogue on a thread's results, which are kRows rows of kVectorSize columns, and stores
// them. The epilogue is data, and all those results share one branch for each of its functions.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {

// T is the residual's type, if the kernel takes one. A negative row index marks a row past the end,
// which is not stored.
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
    if (count_ <= 0) return;
    if (!kHasResidual && epilogue_->scale != nullptr)
      scale_ = Vector<float>::Load(epilogue_->scale, column_);
    if (epilogue_->bias != nullptr) bias_ = Vector<float>::Load(epilogue_->bias, column_);
  }

  __device__ void FetchResidual(const Rows& rows) {
    if (epilogue_->residual.data == nullptr || count_ <= 0) return;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      residual_[r] = Vector<T>::Load(epilogue_->residual.data,
                                     OffsetOf(epilogue_->residual, max(rows[r], 0), column_));
    }
  }

  __device__ void Run(const Rows& rows, Values& x) const {
    if (count_ <= 0) return;
    Floats constants;
    if (!kHasResidual && epilogue_->scale != nullptr) {
      scale_.Unpack(constants);
      Each(x, [&](float v, int e) { return v * constants[e]; });
    }
    if (epilogue_->bias != nullptr) {
      bias_.Unpack(constants);
      Each(x, [&](float v, int e) { return v + constants[e]; });
    }
#pragma unroll 1
    for (int i = 0; i < epilogue_->op_count; ++i) RunOp(epilogue_->ops[i], rows, x);
    Store(rows, x);
  }

  // This is for kernels that have no work to overlap the fetches with.
  __device__ void FetchAndRun(const Rows& rows, Values& x) {
    FetchConstants();
    Run(rows, x);
  }

 private:
  static constexpr bool kHasResidual = !std::is_void_v<T>;

  template <typename Function>
  __device__ static void Each(Values& x, Function function) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) x[r][e] = function(x[r][e], e);
    }
  }

  __device__ void RunOp(const EpilogueArgs::Op& op, const Rows& rows, Values& x) const {
    using Kind = EpilogueArgs::Kind;
    const float a = op.a;
    const float b = op.b;
    const Kind kind = op.kind;
    if (kind == Kind::kClamp) {
      Each(x, [&](float v, int) { return Clamp(v, a, b); });
    } else if (kHasResidual && kind == Kind::kAddResidual) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Floats y;
        residual_[r].Unpack(y);
#pragma unroll
        for (int e = 0; e < kVectorSize; ++e) x[r][e] += y[e];
      }
    } else if (kind == Kind::kHardSwish) {
      Each(x, [&](float v, int) { return HardSwish(v, a, b); });
    } else if (kind == Kind::kAffine) {
      Each(x, [&](float v, int) { return a * v + b; });
    } else if (kind == Kind::kSwish || kind == Kind::kSigmoid) {
      Each(x, [&](float v, int) { return (kind == Kind::kSwish ? v : 1) * Sigmoid(a * v); });
    } else if (kind == Kind::kGelu) {
      Each(x, [&](float v, int) { return Gelu(v); });
    } else if (kind == Kind::kHardSigmoid) {
      Each(x, [&](float v, int) { return HardSigmoid(v, a, b); });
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
          StoreFloat(out.data, out.half, at + i * kVectorSize + first, v[i]);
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
    const bool is_quad_whole =
        kHasResidual && count_ + static_cast<int>(threadIdx.x % 4) * kVectorSize >= 4 * kVectorSize;
    if (is_quad_whole && out.aligned && !out.half) return StoreAsPair(rows, x);
    if (out.aligned && count_ >= kVectorSize) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (rows[r] < 0) continue;
        const int at = OffsetOf(out, rows[r], column_);
        out.half ? Vector<__half>::Store(out.data, at, x[r])
                 : Vector<float>::Store(out.data, at, x[r]);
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
        if (out.half) {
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
          StoreFloat(out.data, out.half, starts[r] + e * out.column_stride, x[r][e]);
      }
    }
  }

  const EpilogueArgs* epilogue_;
  int column_;
  int count_;
  Vector<float> scale_;
  Vector<float> bias_;
  Vector<std::conditional_t<kHasResidual, T, __half>> residual_[kRows];
};

}  // namespace skiff::cuda
