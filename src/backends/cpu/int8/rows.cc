// Runs the operations on int8 that have no weights: elementwise work, and sums over an image.
#include <algorithm>

#include "backends/cpu/host.h"
#include "backends/cpu/int8/epilogue.h"
#include "backends/cpu/int8/operations.h"

namespace skiff::cpu {
namespace {

class MapTask final : public Task {
 public:
  MapTask(const Int8Epilogue& epilogue, const Call& call)
      : in_(call.inputs[epilogue.form.x], call.outputs[0].shape),
        reads_int8_(call.inputs[epilogue.form.x].holds_int8()),
        out_(epilogue, call) {
    AddScratch(kernels::kInt8Overread);
    Divide(out_.Cycles(), call.threads, out_.rows());
    if (const Ints& shape = call.outputs[0].shape; shape.size() == 4) {
      row_cells_ = shape[2];
      banding = Banding{.cells = 32};
    }
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    Run(Range{0, out_.rows()}.Part(part, parts), context);
  }
  void RunRows(Range rows, const ThreadContext& context) const override {
    Run({rows.begin * row_cells_, rows.end * row_cells_}, context);
  }

 private:
  void Run(Range rows, const ThreadContext& context) const {
    for (int64_t row = rows.begin; row < rows.end;) {
      const Rows::Run in = in_.At(context, row);
      const Int8Output::Run out = out_.At(context, row, {0, out_.columns()});
      const int64_t count = std::min({rows.end - row, in.count, out.count});
      Kernels().int8.requantize({in.data, in_.pitch(), reads_int8_}, count, out.target);
      row += count;
    }
  }

  Rows in_;
  bool reads_int8_;
  Int8Output out_;
  int64_t row_cells_ = 0;
};

struct Sum {
  ir::Reduce op;
  float scale;
};

// Threads share the images, and if those are few, their channels.
class SumTask final : public Task {
 public:
  SumTask(const Sum& sum, const Call& call)
      : in_(call.inputs[0]),
        out_(call.outputs[0]),
        channels_(call.inputs[0].columns()),
        images_(Volume(out_.shape) / channels_),
        cells_(call.inputs[0].rows() / images_),
        shares_(std::min(CeilDiv(call.threads, images_), CeilDiv(channels_, kShareUnit))),
        factor_(sum.scale /
                (sum.op.kind == ir::Reduce::Kind::kMean ? static_cast<float>(cells_) : 1)) {
    AddScratch(kernels::kInt8Overread);
    Divide(static_cast<double>(Volume(call.inputs[0].shape)) / Kernels().lanes, call.threads,
           images_ * shares_);
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range items = Range{0, images_ * shares_}.Part(part, parts);
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t image = item / shares_;
      const Range columns = Range{0, channels_}.Part(item % shares_, shares_, kShareUnit);
      Kernels().int8.sum_columns(
          {in_.At(context, image * cells_).data + columns.begin / 4, in_.pitch()},
          out_.Floats(context) + image * channels_ + columns.begin, cells_, columns.size(),
          factor_);
    }
  }

 private:
  static constexpr int64_t kShareUnit = 64;  // A cache line.

  Rows in_;
  Operand out_;
  int64_t channels_;
  int64_t images_;
  int64_t cells_;
  int64_t shares_;
  float factor_;
};

}  // namespace

std::unique_ptr<Kernel> MakeInt8Map(const Source& source) {
  const ir::Node& node = source.node;
  const Int8Epilogue epilogue(source, StoredScaleOf(source, Int8EpilogueForm(node).x), {});
  std::unique_ptr<Kernel> kernel =
      MakeKernel<MapTask>(epilogue, TraitsOf(ElementwiseOpsOf(node)[0].function.fn).name);
  kernel->packed_inputs = epilogue.packed_inputs;
  return kernel;
}

std::unique_ptr<Kernel> MakeInt8Reduce(const Source& source) {
  return MakeKernel<SumTask>(Sum{*source.node.As<ir::Reduce>(), StoredScaleOf(source, 0)});
}

}  // namespace skiff::cpu
