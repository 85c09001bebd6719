// Runs BestClass a row at a time, so that the probabilities never leave the cache.
#include <algorithm>
#include <cmath>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

class BestClassTask final : public Task {
 public:
  BestClassTask(const ir::BestClass&, const Call& call)
      : logits_(call.inputs[0]),
        scores_(call.outputs[0]),
        classes_(call.outputs[1]),
        rows_(Volume(scores_.shape)),
        columns_(logits_.shape.back()) {
    AddScratch(columns_);
    // The rate is an estimate.
    constexpr double kElementsPerCycle = 1;
    Divide(Volume(logits_.shape) / kElementsPerCycle, call.threads, rows_);
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range rows = Range{0, rows_}.Part(part, parts);
    float* probabilities = context.ScratchAt(0);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* score = scores_.Floats(context) + row;
      Kernels().softmax({logits_.Floats(context) + row * columns_, columns_, probabilities,
                         columns_, 1, columns_});
      Kernels().reduce_rows({probabilities, columns_, score, 1, 1, columns_}, true);
      reinterpret_cast<int64_t*>(classes_.Bytes(context))[row] =
          std::isnan(*score)
              ? 0
              : std::find(probabilities, probabilities + columns_, *score) - probabilities;
    }
  }

 private:
  Operand logits_;
  Operand scores_;
  Operand classes_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace

std::unique_ptr<Kernel> MakeBestClass(const Source&) {
  return MakeKernel<BestClassTask>(ir::BestClass{});
}

}  // namespace skiff::cpu
