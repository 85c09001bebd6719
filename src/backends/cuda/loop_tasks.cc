// Restates each operation of a loop's body as tasks of the loop kernel.
#include "backends/cuda/loop_tasks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/gpu/rearrangements.h"
#include "base/dtype.h"

namespace skiff::cuda {
namespace {

using ir::Fn;
using Kind = LoopHeader::Kind;
using Role = LoopTasks::Array::Role;
using Task = LoopTasks::Task;
using Use = LoopTasks::Use;

Use AlongLine(Use use, int axis) {
  use.line = {std::exchange(use.view.shape[axis], 1), use.view.strides[axis]};
  return use;
}

Task TaskOf(Kind kind, const ir::Function& function, const std::vector<Use>& in, const Use& out) {
  Task task = {.shape = out.view.shape, .out = out};
  std::ranges::copy(in, task.in.begin());
  task.code.header = {
      .kind = kind, .alpha = function.alpha, .beta = function.beta, .fn = function.fn};
  task.code.arity = static_cast<uint8_t>(in.size());
  task.code.on_floats = IsFloat(in[kind == Kind::kGather ? 0 : in.size() - 1].view.dtype);
  task.code.extent = static_cast<int>(in[0].line.extent);
  return task;
}

class Lister {
 public:
  Lister(const LoopBody& body, Call& call) : body_(body), call_(call) {
    for (const LoopBody::Array& array : body.arrays) {
      Operand whole = Dense(array.constant, array.dtype, call.bind(array.shape));
      BytesOf(whole.dtype, whole.shape);
      if (array.input >= 0) {
        const Operand& given = call.in[array.input];
        const bool is_dense = given.size() < 2 || StrideOf(given, 0, given.rank()) == 1;
        // The copy must not be put off until a joint launch.
        JointLaunches* joint = std::exchange(call.joint, nullptr);
        whole.data =
            is_dense && !given.half() ? given.data : Densified(call, given, array.dtype).data;
        call.joint = joint;
      }
      const bool is_invariant = array.input >= 0 || array.constant != nullptr;
      tasks_.arrays.push_back({is_invariant ? Role::kInvariant : Role::kVariable, whole});
    }
  }

  LoopTasks List() {
    auto& [before, round, after] = tasks_.lists;
    const int skipped = body_.is_while ? 1 : 0;
    if (body_.is_while) {
      tasks_.condition = body_.outputs[0];
      const Use condition = Whole(tasks_.condition);
      before.push_back(
          CopyTask(Port(Dense(call_.in[0].data, DType::kBool, condition.view.shape)), condition));
    } else {
      tasks_.rounds = call_.in[body_.states].shape[0];
    }
    for (int i = body_.states; i < body_.states + body_.sequences; ++i)
      round.push_back(CopyTask(ItemOf(call_.in[i]), Whole(i)));
    for (const LoopBody::Operation& operation : body_.operations) Add(operation);
    for (int i = body_.states; i < std::ssize(call_.out); ++i)
      round.push_back(CopyTask(Whole(body_.outputs[i]), ItemOf(call_.out[i])));
    for (int i = 0; i < body_.states; ++i) {
      before.push_back(CopyTask(Port(call_.in[skipped + i]), Whole(i)));
      const Use next = Whole(body_.outputs[skipped + i]);
      if (next.array != i) round.push_back(CopyTask(next, Whole(i)));
      after.push_back(CopyTask(Whole(i), Port(call_.out[i])));
    }
    for (std::vector<Task>& list : tasks_.lists)
      std::erase_if(list, [](const Task& task) { return Volume(task.shape) == 0; });
    return std::move(tasks_);
  }

 private:
  Use Whole(int array) const { return {body_.arrays[array].place, tasks_.arrays[array].whole}; }

  Use Port(const Operand& operand) {
    tasks_.arrays.push_back({Role::kPort, operand});
    return {static_cast<int>(tasks_.arrays.size()) - 1, operand};
  }

  Use ItemOf(const Operand& sequence) {
    Use item = Port(sequence.WithoutAxis(0));
    item.round_stride = body_.reverse ? -sequence.strides[0] : sequence.strides[0];
    if (body_.reverse)
      item.view.offset = (tasks_.rounds - 1) * sequence.strides[0] * SizeOf(sequence.dtype);
    return item;
  }

  Use UseOf(const runtime::View& view) const {
    Use use = Whole(view.storage);
    use.view = use.view.Viewed(call_.bind(view.shape), call_.bind(view.strides));
    use.view.offset = call_.bind(view.offset) * static_cast<int64_t>(SizeOf(view.dtype));
    return use;
  }

  Task& Push(const Task& task) {
    Task& pushed = tasks_.lists[1].emplace_back(task);
    pushed.code.step = operation_->culprit;
    return pushed;
  }

  // Fills the result with its elements, or with the only one.
  template <typename T>
  void Fill(const std::vector<T>& elements) {
    Sizes shape = out_[0].view.shape;
    for (size_t axis = 0; axis < shape.size() && elements.size() == 1; ++axis) shape[axis] = 1;
    const DType dtype = std::is_same_v<T, float> ? DType::kFloat32 : DType::kInt64;
    if (!elements.empty())
      Push(CopyTask(Port(Dense(call_.Table(elements), dtype, shape)), out_[0]));
  }

  void Add(const LoopBody::Operation& operation) {
    operation_ = &operation;
    in_.clear();
    out_.clear();
    for (const runtime::View& view : operation.inputs) in_.push_back(UseOf(view));
    for (const runtime::View& view : operation.outputs) out_.push_back(UseOf(view));
    if (out_[0].view.size() == 0) return;
    std::visit([&](const auto& op) { Lower(op); }, operation.op);
    for (const ir::EpilogueOp& op : operation.epilogue) {
      // A large result should not go through memory more often than it must.
      Task& last = tasks_.lists[1].back();
      const bool is_large =
          Volume(last.shape) > kLoopThreads * (last.shape.empty() ? 1 : last.shape[0]);
      if (op.operand < 0 && is_large && last.code.header.kind == Kind::kApply &&
          last.code.on_floats && last.code.then.fn == Fn::kSelect) {
        last.code.then = op.function;
        continue;
      }
      std::vector<Use> in = {out_[0]};
      if (op.operand >= 0) in.insert(op.operand_first ? in.begin() : in.end(), in_[op.operand]);
      Push(TaskOf(Kind::kApply, op.function, in, out_[0]));
    }
  }

  template <typename Op>
  void Lower(const Op&) {
    Fail("a loop on the GPU has no instruction for {}", Op::kName);
  }

  void Lower(const ir::Cast&) { Push(CopyTask(in_[0], out_[0])); }
  void Lower(const ir::Extents& op) { Fill(call_.bind(op.elements)); }
  void Lower(const ir::Iota&) {
    Ints elements(out_[0].view.size());
    std::iota(elements.begin(), elements.end(), 0);
    Fill(elements);
  }

  void Lower(const ir::Elementwise& op) {
    const auto has_operand = [](const ir::EpilogueOp& fused) { return fused.operand >= 0; };
    const auto end = in_.end() - std::ranges::count_if(operation_->epilogue, has_operand);
    Push(TaskOf(Kind::kApply, op.function, {in_.begin(), end}, out_[0]));
  }

  void Lower(const ir::Gather& op) {
    Use x = AlongLine(in_[0], op.axis);
    Use indices = in_[1];
    std::tie(x.view, indices.view) = gpu::AlignedForGather(op.axis, in_[0].view, in_[1].view);
    Push(TaskOf(Kind::kGather, {Fn::kSelect}, {x, indices}, out_[0])).code.number = x.line.extent;
  }

  void Lower(const ir::Scatter& op) {
    const bool overwrites_state = in_[0].array == out_[0].array &&
                                  operation_->inputs[0].storage != operation_->outputs[0].storage;
    if (!overwrites_state) Push(CopyTask(in_[0], out_[0]));
    Use indices = AlongLine(in_[1], 0);
    indices.view = indices.view.Viewed({}, {});
    const Fn fn = op.combine == ir::Scatter::Combine::kAdd ? Fn::kAdd : Fn::kSelect;
    Push(TaskOf(Kind::kScatter, {fn}, {indices, AlongLine(in_[2], op.axis)},
                AlongLine(out_[0], op.axis)))
        .code.number = out_[0].view.shape[op.axis];
  }

  void Lower(const ir::MatMul&) {
    const int last = in_[0].view.rank() - 1;
    Use b = in_[1];
    while (b.view.rank() < std::max(last + 1, 2)) b.view = b.view.WithAxisAt(0);
    b = AlongLine(b, b.view.rank() - 2);
    if (last == 0) b.view = b.view.WithoutAxis(0);
    Push(TaskOf(Kind::kDot, {Fn::kAdd}, {AlongLine(in_[0], last), b}, out_[0]))
        .has_transposed_weights = operation_->is_transposed;
  }

  void Lower(const ir::Softmax& op) {
    Push(TaskOf(Kind::kSoftmax, {Fn::kAdd}, {AlongLine(in_[0], op.axis)},
                AlongLine(out_[0], op.axis)));
  }

  void Lower(const ir::TopK& op) {
    const Use line = AlongLine(in_[0], op.axis);
    const ir::Function best = op.largest ? ir::Function{Fn::kMax} : ir::Function{Fn::kMin, 1};
    Push(TaskOf(Kind::kReduce, best, {line}, out_[0])).code.number = 1;
    Push(TaskOf(Kind::kTop1, best, {line, out_[0]}, out_[1]));
  }

  void Lower(const ir::Reduce& op) {
    using enum ir::Reduce::Kind;
    Use line = in_[0];
    for (const int axis : op.axes) {
      if (line.view.shape[axis] != 1) line = AlongLine(line, axis);
    }
    if (line.line.extent == 0) return ReduceNothing(op.kind);
    if (line.line.extent == 1) return Lower(ir::Cast{});
    const Fn fn = op.kind == kMax ? Fn::kMax : op.kind == kMin ? Fn::kMin : Fn::kAdd;
    Push(TaskOf(Kind::kReduce, {fn}, {line}, out_[0])).code.number =
        op.kind == kMean ? line.line.extent : 1;
  }

  void ReduceNothing(ir::Reduce::Kind kind) {
    using enum ir::Reduce::Kind;
    VisitType(out_[0].view.dtype, [&]<typename T>(T) {
      if constexpr (std::is_integral_v<T>) {
        using Limits = std::numeric_limits<T>;
        Fill(Ints{kind == kMax ? Limits::lowest() : kind == kMin ? Limits::max() : T{}});
      } else {
        Fill(std::vector<float>{kind == kMax    ? -INFINITY
                                : kind == kMin  ? INFINITY
                                : kind == kMean ? NAN
                                                : 0});
      }
    });
  }

  const LoopBody& body_;
  Call& call_;
  LoopTasks tasks_;
  // These three are of the operation that is being added.
  const LoopBody::Operation* operation_ = nullptr;
  std::vector<Use> in_;
  std::vector<Use> out_;
};

}  // namespace

Task CopyTask(const Use& from, const Use& to) {
  return TaskOf(Kind::kApply, {Fn::kSelect}, {from}, to);
}

LoopTasks ListTasks(const LoopBody& body, Call& call) { return Lister(body, call).List(); }

}  // namespace skiff::cuda
