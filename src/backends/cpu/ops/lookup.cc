// Finds weighted sums of gathered rows in a layout, and runs them.
#include "backends/cpu/ops/lookup.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/host.h"
#include "reference/indices.h"

namespace skiff::cpu {
namespace {

using runtime::Operation;

constexpr int kMostTerms = 8;

class Merger {
 public:
  explicit Merger(runtime::Layout& layout) {
    for (Operation& operation : layout.operations) {
      if (!operation.is_copy) operations_[operation.node] = &operation;
    }
    // This goes backwards, so that a sum absorbs its terms before each is taken for a sum of its
    // own.
    for (auto sum = layout.operations.rbegin(); sum != layout.operations.rend(); ++sum) {
      if (!sum->is_copy && !merged_.contains(sum->node)) TryMerge(*sum);
    }
    std::erase_if(layout.operations, [&](const Operation& operation) {
      return !operation.is_copy && merged_.contains(operation.node);
    });
  }

 private:
  // Returns the operation that makes the value, if that is in this partition and the value has one
  // reader.
  const Operation* PrivateMakerOf(const ir::Value* value) const {
    const auto maker = operations_.find(value->producer);
    return value->uses == 1 && maker != operations_.end() ? maker->second : nullptr;
  }

  // Returns the gather, if the node multiplies each gathered row by one number.
  const Operation* GatherOf(const ir::Node& product) const {
    const auto* function = product.As<ir::Elementwise>();
    if (function == nullptr || function->function.fn != ir::Fn::kMul) return nullptr;
    const ir::Value* rows = product.inputs[0];
    const ir::Shape& weights = product.inputs[1]->shape;
    const auto* gather = rows->From<ir::Gather>();
    const bool fits = gather != nullptr && gather->axis == 0 && rows->dtype == DType::kFloat32 &&
                      rows->Operand(0)->rank() == 2 && rows->Operand(1)->dtype == DType::kInt64 &&
                      rows->shape == product.output()->shape && weights.back() == 1;
    return fits ? PrivateMakerOf(rows) : nullptr;
  }

  void TryMerge(Operation& sum) {
    const Operation* first = GatherOf(*sum.node);
    if (first == nullptr) return;
    const auto absorb = [&](const Operation& gather) {
      sum.inputs.push_back(gather.inputs[1]);
      merged_.insert(gather.node);
    };
    sum.inputs[0] = first->inputs[0];
    absorb(*first);
    for (const ir::EpilogueOp& op : sum.node->epilogue) {
      if (op.function.fn != ir::Fn::kAdd || LookupTerms(sum) == kMostTerms) return;
      const ir::Value* addend = sum.node->inputs[op.operand];
      const Operation* product = PrivateMakerOf(addend);
      const Operation* gather = product != nullptr ? GatherOf(*product->node) : nullptr;
      if (gather == nullptr || !product->node->epilogue.empty() ||
          gather->inputs[0] != sum.inputs[0] || addend->shape != sum.node->output()->shape)
        return;
      sum.inputs[op.operand] = product->inputs[1];
      merged_.insert(product->node);
      absorb(*gather);
    }
  }

  std::unordered_map<const ir::Node*, const Operation*> operations_;
  std::unordered_set<const ir::Node*> merged_;
};

struct Lookup {
  std::vector<int> weights;  // The input that holds each term's weights.
  Epilogue epilogue;
  std::string origin;
};

class LookupTask final : public Task {
 public:
  LookupTask(const Lookup& lookup, const Call& call)
      : lookup_(lookup), table_(call.inputs[0]), out_(lookup.epilogue, call) {
    Check(table_.shape[0] <= INT32_MAX, "{}: there are too many rows to pick from", lookup.origin);
    for (const int input : lookup.weights)
      weights_.emplace_back(call.inputs[input], call.outputs[0].shape);
    const auto indices = call.inputs.last(weights_.size());
    indices_.assign(indices.begin(), indices.end());
    const int terms = static_cast<int>(weights_.size());
    for (int row = 0; row <= kBlockRows; ++row) starts_[row] = row * terms;
    const double vectors = CeilDiv(out_.columns(), Kernels().lanes);
    // By estimate, each term of a row costs kIndexCycles and one cycle for each vector.
    constexpr double kIndexCycles = 4;
    Divide(out_.rows() * (terms * (kIndexCycles + vectors) + vectors * out_.PassCycles()),
           call.threads, out_.rows());
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    std::array<kernels::Tap, size_t{kBlockRows} * kMostTerms> taps{};
    const Range rows = Range{0, out_.rows()}.Part(part, parts);
    for (int64_t row = rows.begin; row < rows.end;) {
      const Output::Run out = out_.At(context, row);
      const Range block{row, row + std::min({int64_t{kBlockRows}, rows.end - row, out.count})};
      for (size_t term = 0; term < weights_.size(); ++term) {
        if (!ReadTerm(term, block, context, taps.data())) return;
      }
      Kernels().resample({table_.Floats(context), table_.shape[1], out.target.data,
                          out.target.pitch, block.size(), out_.columns()},
                         starts_.data(), taps.data());
      out_.ApplyPasses(context, block, {0, out_.columns()});
      row = block.end;
    }
  }

  // Parts may not throw, so an index that is out of range is reported here.
  void Finish(const ThreadContext&) const override {
    const int64_t* index = bad_index_.exchange(nullptr);
    if (index != nullptr) reference::FailIndex(lookup_.origin, *index, table_.shape[0]);
  }

 private:
  static constexpr int kBlockRows = 64;

  bool ReadTerm(size_t term, Range rows, const ThreadContext& context, kernels::Tap* taps) const {
    const int64_t extent = table_.shape[0];
    const auto* indices = reinterpret_cast<const int64_t*>(indices_[term].Bytes(context));
    Rows::Run weights{};
    for (int64_t row = rows.begin, i = 0; row < rows.end; ++row, ++i) {
      if (i == weights.count) {
        weights = weights_[term].At(context, row);
        i = 0;
      }
      const int64_t index = indices[row];
      if (!reference::IsValidIndex(index, extent)) {
        bad_index_ = indices + row;
        return false;
      }
      taps[(row - rows.begin) * weights_.size() + term] = {
          static_cast<int32_t>(reference::WrapIndex(index, extent)),
          weights.data[i * weights_[term].pitch()]};
    }
    return true;
  }

  const Lookup& lookup_;
  Operand table_;
  Output out_;
  std::vector<Rows> weights_;
  std::vector<Operand> indices_;
  std::array<int32_t, kBlockRows + 1> starts_{};
  mutable std::atomic<const int64_t*> bad_index_ = nullptr;
};

}  // namespace

void MergeLookups(runtime::Layout& layout) { const Merger merger(layout); }

int LookupTerms(const Operation& operation) {
  return operation.is_copy
             ? 0
             : static_cast<int>(operation.inputs.size() - operation.node->inputs.size());
}

std::unique_ptr<Kernel> MakeLookup(const Source& source, int terms) {
  Lookup lookup{{1}, Epilogue::AsPasses(source, terms), source.node.origin};
  for (int i = 0; i + 1 < terms; ++i) lookup.weights.push_back(source.node.epilogue[i].operand);
  return MakeKernel<LookupTask>(std::move(lookup), "lookup");
}

}  // namespace skiff::cpu
