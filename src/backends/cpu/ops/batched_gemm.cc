// Runs a batched GEMM. Its right operand is packed at run time, once for each item of the batch.
#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

struct BatchedGemm {
  Precision precision;
  Epilogue epilogue;
};

class BatchedGemmTask final : public Task {
 public:
  BatchedGemmTask(const BatchedGemm& op, const Call& call)
      : left_(call.inputs[0], call.outputs[0].shape),
        out_(op.epilogue, call),
        right_pitch_(call.inputs[1].strides.end()[-2]),
        item_rows_(call.inputs[1].shape.size() == 2 ? out_.rows()
                                                    : call.outputs[0].shape.end()[-2]),
        matrix_(MatrixOfRun(item_rows_, call.inputs[0].columns(), out_.columns(), op.precision)) {
    // right_ maps each row of the result to the first row of its right operand.
    Operand right = call.inputs[1];
    const size_t rank = call.outputs[0].shape.size();
    right.strides.resize(right.strides.size() - 2);
    right.strides.resize(rank);
    right_ = Rows(right, call.outputs[0].shape);
    AddScratch(matrix_.size());
    prepared_at_ = AddScratch(matrix_.PrepareSize(kBlockRows));
    // Each part packs its right operands, so an item is split only into parts of this many rows.
    constexpr int64_t kLeastRows = 48;
    Divide(matrix_.Cycles(out_.rows()), call.threads,
           std::max(out_.rows() / item_rows_, out_.rows() / kLeastRows));
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const bool by_item = out_.rows() / item_rows_ >= parts;
    const Range rows = Range{0, out_.rows()}.Part(part, parts, by_item ? item_rows_ : 1);
    PackedMatrix matrix = matrix_;
    const float* packed = nullptr;
    for (int64_t row = rows.begin; row < rows.end;) {
      const float* right = right_.At(context, row).data;
      if (right != packed || row == rows.begin)
        matrix.Pack({right, right_pitch_, 1}, context.ScratchAt(0));
      packed = right;
      const Rows::Run left = left_.At(context, row);
      const Output::Run out = out_.At(context, row);
      const int64_t count = std::min(
          {kBlockRows, rows.end - row, item_rows_ - row % item_rows_, left.count, out.count});
      matrix.Multiply(left.data, left_.pitch(), count, out.target.data, out.target.pitch,
                      context.ScratchAt(prepared_at_));
      out_.ApplyPasses(context, {row, row + count}, {0, out_.columns()});
      row += count;
    }
  }

 private:
  static constexpr int64_t kBlockRows = 96;

  Rows left_;
  Rows right_;
  Output out_;
  int64_t right_pitch_;
  int64_t item_rows_;
  PackedMatrix matrix_;
  int64_t prepared_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeBatchedGemm(const Source& source) {
  return MakeKernel<BatchedGemmTask>(BatchedGemm{source.precision, Epilogue::AsPasses(source)},
                                     "batched matmul");
}

}  // namespace skiff::cpu
