// Runs a convolution whose filters the model computes. Each part of the work packs the filters of
// its groups at run time, and multiplies by im2col.
#include <algorithm>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/im2col.h"
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

struct ComputedConv {
  ir::Conv conv;
  Epilogue epilogue;
};

class ComputedConvTask final : public Task {
 public:
  ComputedConvTask(const ComputedConv& layer, const Call& call)
      : weights_(call.inputs[1]),
        groups_(layer.conv.groups),
        channels_(weights_.shape[1]),
        taps_(Volume(layer.conv.window.size)),
        im2col_(call.inputs[0], ImageShape(call.outputs[0].shape),
                Slides(layer.conv.window, call.bind), channels_),
        out_(layer.epilogue, call),
        matrix_(channels_ * taps_, out_.columns() / groups_),
        pitch_(RoundUp(matrix_.Block(0).size(), kernels::kMaxLanes)),
        reordered_at_(AddScratch(matrix_.depth() * matrix_.columns())),
        packed_at_(AddScratch(matrix_.size())),
        im2col_at_(AddScratch(kBlockRows * pitch_)) {
    // Each part packs for itself, so there is only one for each thread.
    Divide(matrix_.Cycles(out_.rows()) * groups_, call.threads,
           std::min<int64_t>(call.threads, groups_ * CeilDiv(out_.rows(), kBlockRows)));
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const int64_t rows = out_.rows();
    const Range items = Range{0, groups_ * rows}.Part(part, parts);
    for (int64_t item = items.begin; item < items.end;) {
      const int64_t group = item / rows;
      const Range own{item % rows, std::min(rows, items.end - group * rows)};
      RunGroup(group, own, context);
      item += own.size();
    }
  }

 private:
  static constexpr int64_t kBlockRows = 96;

  PackedMatrix Pack(int64_t group, const ThreadContext& context) const {
    const int64_t depth = matrix_.depth();
    const float* filters = weights_.Floats(context) + group * matrix_.columns() * depth;
    if (taps_ > 1 && channels_ > 1) {
      float* reordered = context.ScratchAt(reordered_at_);
      for (int64_t at = 0; at < matrix_.columns() * depth; at += depth)
        Kernels().transpose({filters + at, taps_, reordered + at, channels_, channels_, taps_});
      filters = reordered;
    }
    PackedMatrix matrix = matrix_;
    matrix.Pack({filters, 1, depth}, context.ScratchAt(packed_at_));
    return matrix;
  }

  void RunGroup(int64_t group, Range rows, const ThreadContext& context) const {
    const PackedMatrix matrix = Pack(group, context);
    const Range columns{group * matrix.columns(), (group + 1) * matrix.columns()};
    float* windows = context.ScratchAt(im2col_at_);
    for (int64_t row = rows.begin; row < rows.end;) {
      const Output::Run out = out_.At(context, row, columns.begin);
      const Range cells{row, row + std::min({kBlockRows, rows.end - row, out.count})};
      for (int64_t block = 0; block < matrix.blocks(); ++block) {
        im2col_.Gather(context, cells, group, matrix.Block(block), windows, pitch_);
        for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
          matrix.Multiply({windows, pitch_}, block, panel,
                          {.rows = cells.size(),
                           .accumulate = block > 0,
                           .out = {out.target.data + matrix.Panel(panel).begin, out.target.pitch}});
        }
      }
      out_.ApplyPasses(context, cells, columns);
      row = cells.end;
    }
  }

  Operand weights_;
  int64_t groups_;
  int64_t channels_;  // Those of one group.
  int64_t taps_;
  Im2col im2col_;
  Output out_;
  PackedMatrix matrix_;
  int64_t pitch_;
  int64_t reordered_at_;
  int64_t packed_at_;
  int64_t im2col_at_;
};

}  // namespace

std::unique_ptr<Kernel> MakeComputedConv(const Source& source) {
  const ir::Conv& conv = *source.node.As<ir::Conv>();
  return MakeKernel<ComputedConvTask>(ComputedConv{conv, Epilogue::AsPasses(source)},
                                      "conv " + WindowName(conv.window) + " computed");
}

}  // namespace skiff::cpu
