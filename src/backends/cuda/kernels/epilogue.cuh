// Runs a Tail on a thread's results: kRows rows of kLanes columns. The steps are data, and one
// branch for each is shared by all those results.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {

// T is the residual's type, if the kernel takes one. A negative row is not there.
template <int kRows, typename T = void>
class Finisher {
 public:
  using Rows = int[kRows];
  using Values = Lanes[kRows];

  Finisher() = default;
  // `count` is how many columns there are from `column` on.
  __device__ Finisher(const Tail& tail, int column, int count)
      : tail_(&tail), column_(column), count_(count) {}

  // May come before AwaitInputs.
  __device__ void FetchConstants() {
    if (count_ <= 0) return;
    if (!kHasResidual && tail_->scale != nullptr)
      scale_ = Vector<float>::Load(tail_->scale, column_);
    if (tail_->bias != nullptr) bias_ = Vector<float>::Load(tail_->bias, column_);
  }

  __device__ void FetchResidual(const Rows& rows) {
    if (tail_->residual.data == nullptr || count_ <= 0) return;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      residual_[r] = Vector<T>::Load(tail_->residual.data,
                                     OffsetOf(tail_->residual, max(rows[r], 0), column_));
    }
  }

  __device__ void Finish(const Rows& rows, Values& x) const {
    if (count_ <= 0) return;
    Lanes constants;
    if (!kHasResidual && tail_->scale != nullptr) {
      scale_.Unpack(constants);
      Each(x, [&](float v, int lane) { return v * constants[lane]; });
    }
    if (tail_->bias != nullptr) {
      bias_.Unpack(constants);
      Each(x, [&](float v, int lane) { return v + constants[lane]; });
    }
#pragma unroll 1
    for (int i = 0; i < tail_->step_count; ++i) RunStep(tail_->steps[i], rows, x);
    Store(rows, x);
  }

  // For kernels with nothing to hide the fetches behind.
  __device__ void FetchAndFinish(const Rows& rows, Values& x) {
    FetchConstants();
    Finish(rows, x);
  }

 private:
  static constexpr bool kHasResidual = !std::is_void_v<T>;

  template <typename Function>
  __device__ static void Each(Values& x, Function function) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) x[r][lane] = function(x[r][lane], lane);
    }
  }

  __device__ void RunStep(const Tail::Step& step, const Rows& rows, Values& x) const {
    using Op = Tail::Op;
    const float a = step.a;
    const float b = step.b;
    const Op op = step.op;
    if (op == Op::kClamp) {
      Each(x, [&](float v, int) { return Clamp(v, a, b); });
    } else if (kHasResidual && op == Op::kAddResidual) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Lanes y;
        residual_[r].Unpack(y);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) x[r][lane] += y[lane];
      }
    } else if (op == Op::kHardSwish || op == Op::kHardSigmoid) {
      Each(x, [&](float v, int) { return (op == Op::kHardSwish ? v : 1) * HardSigmoid(v, a, b); });
    } else if (op == Op::kAffine) {
      Each(x, [&](float v, int) { return a * v + b; });
    } else if (op == Op::kSwish || op == Op::kSigmoid) {
      Each(x, [&](float v, int) { return (op == Op::kSwish ? v : 1) * Sigmoid(a * v); });
    } else if (op == Op::kGelu) {
      Each(x, [&](float v, int) { return Gelu(v); });
    } else if (op == Op::kLeakyRelu) {
      Each(x, [&](float v, int) { return v < 0 ? a * v : v; });
    } else {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Lanes y;
        LoadLanes(tail_->operands[step.operand], max(rows[r], 0), column_, count_, y);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          x[r][lane] = op == Op::kAdd ? a * x[r][lane] + b * y[lane] : x[r][lane] * y[lane];
      }
    }
  }

  __device__ void Store(const Rows& rows, const Values& x) const {
    const Matrix& out = tail_->out;
    if (out.aligned && count_ >= kLanes) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (rows[r] < 0) continue;
        const int at = OffsetOf(out, rows[r], column_);
        out.half ? Vector<__half>::Store(out.data, at, x[r])
                 : Vector<float>::Store(out.data, at, x[r]);
      }
      return;
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (rows[r] < 0) continue;
      const int at = OffsetOf(out, rows[r], column_);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < count_)
          StoreFloat(out.data, out.half, at + lane * out.column_stride, x[r][lane]);
      }
    }
  }

  const Tail* tail_;
  int column_;
  int count_;
  Vector<float> scale_;
  Vector<float> bias_;
  Vector<std::conditional_t<kHasResidual, T, __half>> residual_[kRows];
};

}  // namespace skiff::cuda
