// Runs attention, one head at a time. The head's keys and values are packed once, and the scores of
// a block of queries go from GEMM to softmax to GEMM without leaving the cache.
#include <optional>

#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

struct Attention {
  float scale;
  Precision precision;
  ir::Epilogue epilogue;  // It holds only unary functions.
};

class AttentionTask final : public Task {
 public:
  AttentionTask(const Attention& op, const Call& call)
      : op_(op),
        q_(call.inputs[0]),
        k_(call.inputs[1]),
        v_(call.inputs[2]),
        out_(call.outputs[0]),
        keys_(MatrixOfRun(q_.shape[2], q_.shape[3], k_.shape[2], op.precision)),
        values_(MatrixOfRun(q_.shape[2], k_.shape[2], v_.shape[3], op.precision)),
        block_queries_(RoundUp(48, std::max(keys_.row_unit(), values_.row_unit()))),
        score_pitch_(RoundUp(k_.shape[2], kernels::kMaxLanes)) {
    if (call.inputs.size() > 3) bias_ = call.inputs[3];
    keys_at_ = AddScratch(keys_.size());
    values_at_ = AddScratch(values_.size());
    scores_at_ = AddScratch(block_queries_ * score_pitch_);
    prepared_at_ = AddScratch(
        std::max(keys_.PrepareSize(block_queries_), values_.PrepareSize(block_queries_)));
    const int64_t heads = q_.shape[0] * q_.shape[1];
    const int64_t rows = heads * q_.shape[2];
    // cycles = two GEMMs + the softmax of each vector of scores + packing. The rates are estimates.
    constexpr double kSoftmaxCycles = 10;
    constexpr double kPackedFloatsPerCycle = 8;
    const double softmax = kSoftmaxCycles * rows * score_pitch_ / Kernels().lanes;
    Divide(keys_.Cycles(rows) + values_.Cycles(rows) + softmax +
               heads * (keys_.size() + values_.size()) / kPackedFloatsPerCycle,
           call.threads, std::max(heads, rows / block_queries_));
    unit_ = heads % parts == 0 || heads >= 4 * parts ? q_.shape[2] : 1;
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const int64_t queries = q_.shape[2];
    const Range rows = Range{0, q_.shape[0] * q_.shape[1] * queries}.Part(part, parts, unit_);
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t head = row / queries;
      const Range own{row % queries, std::min(queries, rows.end - head * queries)};
      RunHead(head / q_.shape[1], head % q_.shape[1], own, context);
      row += own.size();
    }
  }

 private:
  void RunHead(int64_t item, int64_t head, Range queries, const ThreadContext& context) const {
    const kernels::Table& table = Kernels();
    const auto at = [&](const Operand& x, int64_t row) {
      return x.Floats(context) + item * x.strides[0] + head * x.strides[1] + row * x.strides[2];
    };
    PackedMatrix keys = keys_;
    PackedMatrix values = values_;
    float* packed_keys = context.ScratchAt(keys_at_);
    keys.Pack({at(k_, 0), 1, k_.strides[2]}, packed_keys);
    values.Pack({at(v_, 0), v_.strides[2], 1}, context.ScratchAt(values_at_));
    constexpr ir::Function kMul{ir::Fn::kMul};
    constexpr ir::Function kAdd{ir::Fn::kAdd};
    // The keys are fewer than the scores, but only floats can be scaled once they are packed.
    const bool scales_scores = keys.format().is_bf16 && op_.scale != 1;
    if (op_.scale != 1 && !scales_scores)
      table.apply({&kMul, {packed_keys}, {&op_.scale, 0, true}, packed_keys, 0, 1, keys.size()});

    float* scores = context.ScratchAt(scores_at_);
    float* prepared = context.ScratchAt(prepared_at_);
    for (int64_t query = queries.begin; query < queries.end; query += block_queries_) {
      const int64_t count = std::min(block_queries_, queries.end - query);
      keys.Multiply(at(q_, query), q_.strides[2], count, scores, score_pitch_, prepared);
      if (scales_scores)
        table.apply({&kMul, {scores}, {&op_.scale, 0, true}, scores, 0, 1, count * score_pitch_});
      if (bias_) {
        table.apply({&kAdd,
                     {scores, score_pitch_},
                     {at(*bias_, query), bias_->strides[2], bias_->columns() == 1},
                     scores,
                     score_pitch_,
                     count,
                     keys.columns()});
      }
      table.softmax({scores, score_pitch_, scores, score_pitch_, count, keys.columns()});
      float* out = out_.Floats(context) + item * out_.strides[0] + query * out_.strides[1] +
                   head * out_.strides[2];
      const int64_t pitch = out_.strides[1];
      values.Multiply(scores, score_pitch_, count, out, pitch, prepared);
      for (const ir::EpilogueOp& op : op_.epilogue)
        table.apply({&op.function, {out, pitch}, {}, out, pitch, count, values.columns()});
    }
  }

  const Attention& op_;
  Operand q_;
  Operand k_;
  Operand v_;
  Operand out_;
  std::optional<Operand> bias_;
  PackedMatrix keys_;
  PackedMatrix values_;
  int64_t block_queries_;
  int64_t score_pitch_;
  int64_t keys_at_ = 0;
  int64_t values_at_ = 0;
  int64_t scores_at_ = 0;
  int64_t prepared_at_ = 0;
  int64_t unit_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> MakeAttention(const Source& source) {
  return MakeKernel<AttentionTask>(
      Attention{source.node.As<ir::Attention>()->scale, source.precision, source.node.epilogue});
}

}  // namespace skiff::cpu
