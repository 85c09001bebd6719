// Runs sums, means and maxima over neighbouring axes.
#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

// The input is [outer, extent, inner]. A long extent is cut into chunks whose results are reduced
// in turn. The cuts do not depend on the threads, so neither does the rounding.
class ReduceTask final : public Task {
 public:
  ReduceTask(const ir::Reduce& op, const Call& call)
      : kind_(op.kind),
        in_(call.inputs[0]),
        out_(call.outputs[0]),
        outer_(Volume(std::span(in_.shape).first(op.axes.front()))),
        inner_(Volume(std::span(in_.shape).subspan(op.axes.back() + 1))),
        extent_(Volume(in_.shape) / (outer_ * inner_)) {
    constexpr int64_t kChunkFloats = 32 << 10;
    chunks_ = inner_ == 1 ? 1
                          : std::clamp<int64_t>(
                                std::min(extent_ * inner_ / kChunkFloats, extent_ / 16), 1, 64);
    if (chunks_ > 1) partial_ = Tensor(DType::kFloat32, {outer_, chunks_, inner_});
    // This estimates the cost of one vector of the input.
    constexpr double kVectorCycles = 2;
    Divide(kVectorCycles * Volume(in_.shape) / Kernels().lanes, call.threads, outer_ * chunks_);
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range items = Range{0, outer_ * chunks_}.Part(part, parts);
    const float* in = in_.Floats(context);
    float* out = chunks_ > 1 ? partial_.data<float>() : out_.Floats(context);
    if (inner_ == 1)
      return Kernels().reduce_rows(
          {in + items.begin * extent_, extent_, out + items.begin, 1, items.size(), extent_},
          IsMax());
    for (int64_t item = items.begin; item < items.end; ++item) {
      const Range rows = Range{0, extent_}.Part(item % chunks_, chunks_);
      const int64_t pitch = in_.holds_bf16() ? inner_ / 2 : inner_;
      const kernels::MoveArgs args{in + (item / chunks_ * extent_ + rows.begin) * pitch,
                                   pitch,
                                   out + item * inner_,
                                   0,
                                   rows.size(),
                                   inner_};
      in_.holds_bf16() ? Kernels().bf16.sum_columns(args) : Kernels().reduce_columns(args, IsMax());
    }
  }

  void Finish(const ThreadContext& context) const override {
    float* out = out_.Floats(context);
    for (int64_t i = 0; chunks_ > 1 && i < outer_; ++i) {
      Kernels().reduce_columns({partial_.data<float>() + i * chunks_ * inner_, inner_,
                                out + i * inner_, 0, chunks_, inner_},
                               IsMax());
    }
    if (kind_ != ir::Reduce::Kind::kMean) return;
    constexpr ir::Function kDiv{ir::Fn::kDiv};
    const auto count = static_cast<float>(extent_);
    Kernels().apply({&kDiv, {out}, {&count, 0, true}, out, 0, 1, outer_ * inner_});
  }

 private:
  bool IsMax() const { return kind_ == ir::Reduce::Kind::kMax; }

  ir::Reduce::Kind kind_;
  Operand in_;
  Operand out_;
  int64_t outer_;
  int64_t inner_;
  int64_t extent_;
  int64_t chunks_ = 1;
  mutable Tensor partial_;
};

}  // namespace

std::unique_ptr<Kernel> MakeReduce(const Source& source) {
  const ir::Reduce& op = *source.node.As<ir::Reduce>();
  const bool sums_columns =
      op.kind != ir::Reduce::Kind::kMax && op.axes.back() + 1 < source.node.inputs[0]->rank();
  return MakeKernel<ReduceTask>(op, {}, sums_columns ? Bf16Use{{0}} : Bf16Use());
}

}  // namespace skiff::cpu
