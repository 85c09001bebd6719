// Turns a loop's tasks into its program: chooses the grid, places the arrays, gives each task its
// threads, and orders the tasks so that they need few barriers.
#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cuda/loop_tasks.h"

namespace skiff::cuda {
namespace {

using Kind = LoopHeader::Kind;
using Role = LoopTasks::Array::Role;
using Task = LoopTasks::Task;
using Use = LoopTasks::Use;

constexpr int kVector = 4;
constexpr int kWarpThreads = 32;
// Each warp must decode an instruction, so lines are split among threads only up to this many.
constexpr int kThreadsOfLines = 256;

int64_t ElementBytes(const Use& use) { return static_cast<int64_t>(SizeOf(use.view.dtype)); }

template <typename SomeTask>
auto UsesOf(SomeTask& task) {
  std::vector uses = {&task.out};
  for (int i = 0; i < task.code.arity; ++i) uses.push_back(&task.in[i]);
  return uses;
}

// Estimates a task's work, in multiply-adds.
int64_t WorkOf(const Task& task) {
  constexpr int64_t kOfElement = 8;
  const int64_t steps = Volume(task.shape) * task.code.extent;
  const Kind kind = task.code.header.kind;
  return kind == Kind::kDot ? steps
                            : kOfElement * (kind == Kind::kGather ? Volume(task.shape) : steps);
}

// Whether a use of a variable reads or writes only row i for index i of its task's first axis.
bool KeepsToRows(const Use& use, const Operand& whole, int64_t rows) {
  const Operand& view = use.view;
  if (whole.rank() == 0 || view.rank() == 0 || whole.shape[0] != rows || view.shape[0] != rows ||
      view.strides[0] != whole.strides[0]) {
    return false;
  }
  int64_t first = view.offset / ElementBytes(use);
  int64_t last = first;
  const auto reach = [&](int64_t extent, int64_t stride) {
    (stride < 0 ? first : last) += (extent - 1) * stride;
  };
  reach(use.line.extent, use.line.stride);
  for (int axis = 1; axis < view.rank(); ++axis) reach(view.shape[axis], view.strides[axis]);
  return first >= 0 && last < whole.strides[0];
}

// Whether two instructions need no barrier between them: one warp runs both, or each thread meets
// only its own elements of the arrays that either writes.
bool NeedNoBarrier(const Task& first, const LoopInstruction& a, const Task& second,
                   const LoopInstruction& b) {
  const auto is_by_thread = [](const LoopInstruction& x) {
    return x.header.kind == Kind::kFlat || x.header.kind == Kind::kWords;
  };
  const bool start_alike =
      a.share == 0 && b.share == 0 && a.header.first_thread == b.header.first_thread;
  if (start_alike && std::max(a.header.busy_threads, b.header.busy_threads) <= kWarpThreads)
    return true;
  const std::vector<const Use*> uses[] = {UsesOf(first), UsesOf(second)};
  for (size_t i = 0; i < uses[0].size(); ++i) {
    for (size_t j = 0; j < uses[1].size(); ++j) {
      if ((i > 0 && j > 0) || uses[0][i]->array != uses[1][j]->array) continue;
      const LoopOperand& x = i == 0 ? a.out : a.in[i - 1];
      const LoopOperand& y = j == 0 ? b.out : b.in[j - 1];
      if (!start_alike || !is_by_thread(a) || !is_by_thread(b) || x.data != y.data ||
          x.round_stride != y.round_stride || x.strides[0] != y.strides[0] || x.strides[0] == 0) {
        return false;
      }
    }
  }
  return true;
}

// A barrier of the block wakes all its warps, which costs as much as a small instruction does.
void DropNeedlessBarriers(std::span<const Task* const> tasks, std::span<LoopInstruction> code) {
  using enum LoopHeader::Barrier;
  size_t last_barrier = 0;
  for (size_t start = 0; start < code.size(); ++start) {
    LoopHeader::Barrier& barrier = code[start].header.barrier;
    if (barrier == kNone) continue;
    bool is_needed = barrier == kCluster;
    for (size_t j = start; j < code.size() && (j == start || code[j].header.barrier == kNone);
         ++j) {
      for (size_t i = last_barrier; i < start && !is_needed; ++i)
        is_needed = !NeedNoBarrier(*tasks[i], code[i], *tasks[j], code[j]);
    }
    if (is_needed)
      last_barrier = start;
    else
      barrier = kNone;
  }
}

class Encoder {
 public:
  Encoder(LoopTasks tasks, Call& call)
      : tasks_(std::move(tasks)), call_(call), places_(tasks_.arrays.size()) {}

  LoopProgram Encode() {
    program_.clusters = static_cast<int>(CountIndependentRows());
    ChooseBlocks();
    PlaceArrays();
    std::vector<LoopInstruction> code;
    for (size_t list = 0; list < tasks_.lists.size(); ++list) {
      if (list == 0) code = staging_;
      AppendInOrder(tasks_.lists[list], code);
      program_.ends[list] = static_cast<int>(code.size());
    }
    // No thread may change the condition before all have read it.
    if (tasks_.condition >= 0) {
      code[program_.ends[0]].header.barrier = LoopHeader::Barrier::kBlock;
      program_.condition = static_cast<int>(places_[tasks_.condition].offset);
    }
    program_.rounds = static_cast<int>(tasks_.rounds);
    if (!code.empty()) program_.instructions = static_cast<LoopInstruction*>(call_.Table(code));
    if (spills_) {
      const int64_t copies = int64_t{program_.clusters} * program_.cluster_size;
      const int64_t words = copies * std::ssize(code) * int64_t{sizeof(LoopInstruction) / 8};
      program_.spilled = static_cast<LoopInstruction*>(call_.Scratch(DType::kInt64, {words}).data);
    }
    return program_;
  }

 private:
  struct Place {
    int64_t offset = -1;  // It is the offset in shared memory, if the array is there.
    bool is_used = false;
    bool must_be_global = false;
    // If this is set, each block holds only that many rows of the array, which has weights.
    int64_t rows_of_block = 0;
  };

  int64_t CountIndependentRows() const {
    if (tasks_.condition >= 0 || tasks_.lists[1].empty() || tasks_.lists[1][0].shape.empty())
      return 1;
    const int64_t rows = tasks_.lists[1][0].shape[0];
    const auto keeps_to_rows = [&](const Use* use) {
      const auto& [role, whole] = tasks_.arrays[use->array];
      return role != Role::kVariable || KeepsToRows(*use, whole, rows);
    };
    for (const std::vector<Task>& list : tasks_.lists) {
      for (const Task& task : list) {
        if (task.shape.empty() || task.shape[0] != rows ||
            (task.has_transposed_weights && task.shape.size() == 1) ||
            !std::ranges::all_of(UsesOf(task), keeps_to_rows)) {
          return 1;
        }
      }
    }
    return rows;
  }

  void ChooseBlocks() {
    // A block does this much in about the time that the cluster's barriers would take.
    constexpr int64_t kWorkOfBlock = 45'000;
    // A device with more multiprocessors than this has a group (GPC) of at least 16.
    constexpr int kSevenPairsOfEightGroups = 112;
    // A wide loop's barriers are slower, and pay only beyond the work of this many more blocks.
    const int least_gain = call_.queue.hopper ? 48 : 8;
    const int multiprocessors = call_.queue.multiprocessors;
    const int most = !call_.queue.hopper ? 1 : multiprocessors > kSevenPairsOfEightGroups ? 16 : 8;
    int64_t work = 0;
    for (const Task& task : tasks_.lists[1]) work += WorkOf(task) / program_.clusters;
    const uint64_t wanted = CeilDiv(work, kWorkOfBlock);
    const bool is_wide = program_.clusters == 1 && std::cmp_greater(wanted, most + least_gain);
    program_.cluster_size = static_cast<int>(std::min<uint64_t>(
        std::bit_ceil(wanted), is_wide ? std::min(multiprocessors, LoopBody::kMostBlocks) : most));
    if (is_wide) program_.is_stopped = static_cast<bool*>(call_.Scratch(DType::kBool, {1}).data);
  }

  bool IsShared(const Use& use) const { return places_[use.array].offset >= 0; }
  int64_t ItemsOf(const Task& task) const { return Volume(task.shape) / program_.clusters; }

  // Whether the blocks of a cluster divide the task among them, if its result is in shared memory.
  bool IsLarge(const Task& task) const {
    const int64_t least_work = task.code.header.kind == Kind::kDot ? 8'000 : 32'000;
    return program_.cluster_size > 1 && ItemsOf(task) >= program_.cluster_size &&
           WorkOf(task) / program_.clusters >= least_work;
  }
  bool IsDivided(const Task& task) const {
    return IsLarge(task) || (program_.cluster_size > 1 && !IsShared(task.out));
  }

  int64_t BytesInBlock(int array) const {
    const auto& [role, whole] = tasks_.arrays[array];
    if (const int64_t rows = places_[array].rows_of_block)
      return rows * whole.strides[0] * static_cast<int64_t>(sizeof(float));
    return BytesOf(whole.dtype, whole.shape) / (role == Role::kVariable ? program_.clusters : 1);
  }

  // The smallest arrays get shared memory first. Writing to all the copies of a large variable
  // would take a cluster longer than writing to global memory does.
  void PlaceArrays() {
    constexpr int64_t kMostCopiedBytes = 16 << 10;
    int64_t instructions = 1;  // The room of one is left for the kernel's own variables.
    for (const std::vector<Task>& list : tasks_.lists) {
      instructions += std::ssize(list);
      for (const Task& task : list) {
        for (const Use* use : UsesOf(task)) places_[use->array].is_used = true;
        if (program_.is_wide() && IsLarge(task)) places_[task.out.array].must_be_global = true;
        if (task.has_transposed_weights && IsLarge(task) &&
            task.shape.back() >= program_.cluster_size)
          places_[task.in[1].array].rows_of_block =
              CeilDiv(task.shape.back(), program_.cluster_size);
      }
    }
    std::vector<std::pair<int64_t, int>> by_size;
    for (int array = 0; array < std::ssize(places_); ++array) {
      if (!places_[array].is_used || tasks_.arrays[array].role == Role::kPort) continue;
      by_size.emplace_back(array == tasks_.condition ? -1 : BytesInBlock(array), array);
      instructions += tasks_.arrays[array].role == Role::kInvariant ? 1 : 0;
    }
    std::ranges::sort(by_size);
    constexpr int64_t kInstructionBytes = sizeof(LoopInstruction);
    spills_ =
        !call_.queue.hopper && instructions * kInstructionBytes > call_.queue.shared_bytes / 2;
    const int64_t room =
        call_.queue.shared_bytes - (spills_ ? 1 : instructions) * kInstructionBytes;
    int64_t scratch_bytes = 0;
    std::vector<std::pair<int, int64_t>> in_scratch;
    for (const auto& [size, array] : by_size) {
      const auto& [role, whole] = tasks_.arrays[array];
      const int64_t bytes = RoundUp(BytesInBlock(array), 16);
      if (program_.data_bytes + bytes <= room && !places_[array].must_be_global &&
          (program_.cluster_size == 1 || bytes <= kMostCopiedBytes ||
           places_[array].rows_of_block > 0)) {
        places_[array].offset = std::exchange(program_.data_bytes, program_.data_bytes + bytes);
        if (role == Role::kInvariant) Stage(array);
      } else if (role == Role::kVariable) {
        in_scratch.emplace_back(array, scratch_bytes);
        scratch_bytes += RoundUp(BytesOf(whole.dtype, whole.shape), 256);
      }
    }
    if (in_scratch.empty()) return;
    auto* scratch = static_cast<std::byte*>(call_.Scratch(DType::kInt64, {scratch_bytes / 8}).data);
    for (const auto& [array, offset] : in_scratch)
      tasks_.arrays[array].whole.data = scratch + offset;
  }

  // Has each block copy an invariant, or its own rows of it, to shared memory.
  void Stage(int array) {
    const Operand& whole = tasks_.arrays[array].whole;
    const int64_t bytes = BytesInBlock(array);
    LoopInstruction code = CopyTask({array, whole}, {array, whole}).code;
    code.size = static_cast<int>(bytes / SizeOf(whole.dtype));
    code.in[0] = {.data = static_cast<char*>(whole.data),
                  .block_stride = places_[array].rows_of_block > 0 ? static_cast<int>(bytes) : 0,
                  .dtype = static_cast<uint8_t>(whole.dtype)};
    code.out = {.data = InSharedMemory(places_[array].offset),
                .dtype = code.in[0].dtype,
                .is_shared = true};
    code.in[0].strides[0] = code.out.strides[0] = 1;
    code.extents[0] = Divisor(code.size);
    Specialize(code);
    AssignThreads(code, staging_);
  }

  static char* InSharedMemory(int64_t offset) {
    return reinterpret_cast<char*>(offset);  // NOLINT(performance-no-int-to-ptr)
  }

  LoopOperand OperandOf(const Use& use, const Sizes& strides) const {
    const auto& [role, whole] = tasks_.arrays[use.array];
    const Place& place = places_[use.array];
    LoopOperand operand = {.data = IsShared(use) ? InSharedMemory(place.offset + use.view.offset)
                                                 : static_cast<char*>(whole.data) + use.view.offset,
                           .line_stride = static_cast<int>(use.line.stride),
                           .round_stride = static_cast<int>(use.round_stride),
                           .dtype = static_cast<uint8_t>(use.view.dtype),
                           .is_shared = IsShared(use)};
    std::ranges::copy(strides, operand.strides);
    if (IsShared(use) && place.rows_of_block > 0)
      operand.block_stride = static_cast<int>(-BytesInBlock(use.array));
    const bool has_rows = program_.clusters > 1 && use.view.rank() > 0 && use.view.shape[0] > 1;
    if (has_rows && !(IsShared(use) && role == Role::kVariable))
      operand.cluster_stride = use.view.strides[0] * ElementBytes(use);
    return operand;
  }

  LoopInstruction InstructionOf(const Task& task) const {
    const std::vector<const Use*> uses = UsesOf(task);
    std::vector<Operand> views;
    views.reserve(uses.size());
    for (const Use* use : uses) views.push_back(use->view);
    Sizes shape = task.shape;
    if (program_.clusters > 1) shape[0] = 1;
    // A block's items must be whole columns, if it is to need only its own weights.
    const int64_t columns =
        task.has_transposed_weights ? places_[task.in[1].array].rows_of_block : 0;
    if (columns > 0) {
      std::swap(shape[0], shape.back());
      for (Operand& view : views) view = view.WithAxesSwapped(0, view.rank() - 1);
    }
    std::vector<const Operand*> operands;
    operands.reserve(views.size());
    for (const Operand& view : views) operands.push_back(&view);
    const gpu::Loops loops = gpu::MergeLoops(shape, operands);

    LoopInstruction code = task.code;
    code.size = static_cast<int>(Volume(shape));
    for (size_t axis = 0; axis < std::min<size_t>(loops.extents.size(), kLoopAxes - 1); ++axis)
      code.extents[axis] = Divisor(loops.extents[axis]);
    for (size_t i = 0; i < uses.size(); ++i)
      (i == 0 ? code.out : code.in[i - 1]) = OperandOf(*uses[i], loops.strides[i]);
    code.share = IsDivided(task) ? 1 : 0;
    Specialize(code);
    if (code.share > 0) {
      code.share = static_cast<int>(columns > 0 ? columns * (code.size / shape[0])
                                                : CeilDiv(code.size, program_.cluster_size));
    }
    return code;
  }

  static bool IsAligned(const LoopOperand& x, int first_axis) {
    const auto is_whole = [](int stride) { return stride % kVector == 0; };
    return (reinterpret_cast<intptr_t>(x.data) | x.cluster_stride | x.block_stride) % 16 == 0 &&
           is_whole(x.round_stride) &&
           std::all_of(x.strides + first_axis, std::end(x.strides), is_whole);
  }

  static void TryAsWords(LoopInstruction& code) {
    using ir::Fn;
    LoopHeader& header = code.header;
    const auto type_of = [](const LoopOperand& x) { return static_cast<DType>(x.dtype); };
    const auto fits = [&](const LoopOperand& x) {
      constexpr int kMostStride = INT_MAX / 8 / kLoopThreads;
      return (SizeOf(type_of(x)) > 1 || type_of(x) == DType::kBool) &&
             std::abs(x.strides[0]) < kMostStride && std::abs(x.round_stride) < INT_MAX / 8;
    };
    const bool may_divide_by_zero =
        header.fn == Fn::kDiv || header.fn == Fn::kFloorDiv || header.fn == Fn::kMod;
    const bool moves_floats = header.fn == Fn::kSelect && type_of(code.out) == DType::kFloat32 &&
                              type_of(code.in[code.arity - 1]) == DType::kFloat32;
    if (code.size > kLoopThreads || code.size != code.extents[0].value || code.share != 0 ||
        code.then.fn != Fn::kSelect || (code.on_floats ? !moves_floats : may_divide_by_zero) ||
        !fits(code.out) || !std::all_of(code.in, code.in + code.arity, fits)) {
      return;
    }
    header.kind = Kind::kWords;
    const auto count_bytes = [&](LoopOperand& x) {
      const int bytes = static_cast<int>(SizeOf(type_of(x)));
      x.line_stride = x.strides[0] * bytes;
      x.round_stride *= bytes;
      return bytes;
    };
    std::transform(code.in, code.in + code.arity, header.offsets, count_bytes);
    header.strides[0] = count_bytes(code.out);
  }

  // Picks the quickest form of an instruction that its operands allow.
  static void Specialize(LoopInstruction& code) {
    LoopHeader& header = code.header;
    const std::span in(code.in, code.arity);
    const auto all = [&](auto predicate) {
      return predicate(code.out) && std::ranges::all_of(in, predicate);
    };
    if (header.kind == Kind::kDot) {
      code.has_vectors =
          code.extent % kVector == 0 && std::ranges::all_of(in, [](const LoopOperand& x) {
            return x.line_stride == 1 && IsAligned(x, 0);
          });
    }
    const auto holds_floats = [](const LoopOperand& x) {
      return static_cast<DType>(x.dtype) == DType::kFloat32 &&
             (x.strides[0] == 0 || x.strides[0] == 1);
    };
    if (header.kind != Kind::kApply) return;
    if (code.arity > 2 || !all(holds_floats)) return TryAsWords(code);
    if (code.size <= kLoopThreads && code.size == code.extents[0].value && code.share == 0 &&
        code.then.fn == ir::Fn::kSelect &&
        all([](const LoopOperand& x) { return x.is_shared && x.cluster_stride == 0; })) {
      header.kind = Kind::kFlat;
      header.strides[0] = in.front().strides[0] * static_cast<int>(sizeof(float));
      header.strides[1] = in.back().strides[0] * static_cast<int>(sizeof(float));
      int* offset = header.offsets;
      for (const LoopOperand* x : {&in.front(), &in.back(), &code.out})
        *offset++ = static_cast<int>(reinterpret_cast<intptr_t>(x->data));
      return;
    }
    TryAsWords(code);
    if (header.kind == Kind::kApply && code.size >= kVector * kWarpThreads &&
        code.extents[0].value % kVector == 0 &&
        all([](const LoopOperand& x) { return x.strides[0] == 0 || IsAligned(x, 1); })) {
      header.kind = Kind::kVectors;
      code.size /= kVector;
      code.extents[0] = Divisor(code.extents[0].value / kVector);
      for (LoopOperand* x : {&code.in[0], &code.in[1], &code.out})
        x->line_stride = std::exchange(x->strides[0], x->strides[0] * kVector);
    }
  }

  // Appends an instruction, whose threads follow those of the one before it.
  static void AssignThreads(LoopInstruction code, std::vector<LoopInstruction>& list) {
    const Kind kind = code.header.kind;
    const int items = code.share > 0 ? code.share : code.size;
    if (kind == Kind::kDot || kind == Kind::kReduce || kind == Kind::kSoftmax ||
        kind == Kind::kTop1) {
      const int least_of_lane = kind != Kind::kDot ? 1 : code.has_vectors ? 4 * kVector : 4;
      // Eight lanes read a whole cache line of global memory.
      const bool reads_lines = code.has_vectors && !(code.in[0].is_shared && code.in[1].is_shared);
      const int wanted = std::max(kThreadsOfLines / items, reads_lines ? 8 : 1);
      const int lanes = std::min({wanted, code.extent / least_of_lane, kWarpThreads});
      code.lane_bits = std::bit_width(static_cast<unsigned>(std::max(lanes, 1))) - 1;
    }
    code.header.busy_threads =
        static_cast<int>(std::min<int64_t>(int64_t{items} << code.lane_bits, kLoopThreads));
    if (!list.empty() && code.header.barrier == LoopHeader::Barrier::kNone) {
      const LoopHeader& before = list.back().header;
      code.header.first_thread = static_cast<int>(
          RoundUp(before.first_thread + before.busy_threads, kWarpThreads) % kLoopThreads);
    }
    list.push_back(code);
  }

  // Each task runs at the earliest level that it can. Levels are parted by barriers of the block
  // or, as seldom and as late as possible, of the cluster.
  void AppendInOrder(const std::vector<Task>& tasks, std::vector<LoopInstruction>& code) const {
    const auto reads = [](const Task& task, int array) {
      return std::ranges::count(task.in, array, &Use::array) > 0;
    };
    struct Timed {
      int level = 0;
      int awaited = -1;  // All the blocks must have finished this level.
      size_t task;
    };
    std::vector<Timed> order;
    for (size_t j = 0; j < tasks.size(); ++j) {
      Timed own = {.task = j};
      for (size_t i = 0; i < j; ++i) {
        const bool shares_result = tasks[j].out.array == tasks[i].out.array;
        const bool follows = shares_result || reads(tasks[j], tasks[i].out.array);
        const bool overwrites = shares_result || reads(tasks[i], tasks[j].out.array);
        if (follows || overwrites) own.level = std::max(own.level, order[i].level + 1);
        if ((follows && IsDivided(tasks[i])) || (overwrites && IsDivided(tasks[j])))
          own.awaited = std::max(own.awaited, order[i].level);
      }
      order.push_back(own);
    }
    std::ranges::stable_sort(order, {},
                             [](const Timed& t) { return std::pair(t.level, -t.awaited); });
    int level = 0;
    int finished = -1;
    std::vector<const Task*> in_order;
    in_order.reserve(order.size());
    for (const Timed& own : order) {
      in_order.push_back(&tasks[own.task]);
      using enum LoopHeader::Barrier;
      LoopInstruction instruction = InstructionOf(tasks[own.task]);
      instruction.header.barrier = own.awaited > finished ? kCluster
                                   : own.level > level    ? kBlock
                                                          : kNone;
      if (own.awaited > finished) finished = own.level - 1;
      level = own.level;
      AssignThreads(instruction, code);
    }
    DropNeedlessBarriers(in_order, std::span(code).last(order.size()));
  }

  LoopTasks tasks_;
  Call& call_;
  LoopProgram program_;
  std::vector<Place> places_;  // There is one for each array.
  std::vector<LoopInstruction> staging_;
  bool spills_ = false;  // Whether the instructions stay out of shared memory.
};

}  // namespace

LoopProgram EncodeLoop(const LoopBody& body, Call& call) {
  return Encoder(ListTasks(body, call), call).Encode();
}

}  // namespace skiff::cuda
