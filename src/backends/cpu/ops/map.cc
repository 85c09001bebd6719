// Runs the operations that turn each row of their input into the same row of their result:
// elementwise functions, softmax and LayerNorm.
#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

struct Map {
  ir::Op op;
  Epilogue epilogue;
};

class MapTask final : public Task {
 public:
  MapTask(const Map& map, const Call& call)
      : op_(map.op),
        is_elementwise_(std::holds_alternative<ir::Elementwise>(op_)),
        in_(call.inputs[0], call.outputs[0].shape),
        out_(map.epilogue, call) {
    const double vectors = static_cast<double>(out_.rows()) * out_.columns() / Kernels().lanes;
    // A few long rows are shared out by their columns.
    const bool by_columns = is_elementwise_ && out_.rows() < 4 * call.threads;
    // This estimates a softmax or a LayerNorm, for one vector.
    constexpr double kRowKernelCycles = 10;
    Divide(vectors * (out_.PassCycles() + (is_elementwise_ ? 0 : kRowKernelCycles)), call.threads,
           by_columns ? out_.columns() / kernels::kMaxLanes : out_.rows());
    if (by_columns)
      column_shares = parts;
    else if (is_elementwise_)
      FollowColumns(call, out_.columns());
    overwritable_input = 0;
    if (const Ints& shape = call.outputs[0].shape; shape.size() == 4) {
      row_cells_ = shape[2];
      banding = Banding{.cells = 1};
    }
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range rows{0, out_.rows()};
    const Range columns{0, out_.columns()};
    Run(RowsOf(part, rows), ColumnsOf(part, columns), context);
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    Run({rows.begin * row_cells_, rows.end * row_cells_}, {0, out_.columns()}, context);
  }

 private:
  void Run(Range rows, Range columns, const ThreadContext& context) const {
    if (is_elementwise_) return out_.ApplyPasses(context, rows, columns, &in_);
    const int64_t block_rows = CeilDiv(4096, columns.size());
    for (int64_t row = rows.begin; row < rows.end;) {
      const Rows::Run in = in_.At(context, row);
      const Output::Run out = out_.At(context, row);
      const kernels::MoveArgs args{in.data,
                                   in_.pitch(),
                                   out.target.data,
                                   out.target.pitch,
                                   std::min({block_rows, rows.end - row, in.count, out.count}),
                                   columns.size()};
      if (const auto* layer_norm = std::get_if<ir::LayerNorm>(&op_))
        Kernels().layer_norm(args, layer_norm->epsilon);
      else
        Kernels().softmax(args);
      out_.ApplyPasses(context, {row, row + args.rows}, columns);
      row += args.rows;
    }
  }

  const ir::Op& op_;
  bool is_elementwise_;
  Rows in_;
  Output out_;
  int64_t row_cells_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeMap(const Source& source) {
  Map map{source.node.op, Epilogue::AsPasses(source)};
  const bool is_elementwise = source.node.As<ir::Elementwise>() != nullptr;
  const Bf16Use bf16 = map.epilogue.WithOperands(is_elementwise ? Bf16Use{{0}, true} : Bf16Use());
  return MakeKernel<MapTask>(std::move(map), {}, bf16);
}

}  // namespace skiff::cpu
