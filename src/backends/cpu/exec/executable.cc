// Binds a program's steps to shapes and memory, and runs them on the thread pool.
#include "backends/cpu/exec/executable.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "backends/cpu/exec/bands.h"
#include "backends/cpu/exec/overwrites.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "reference/kernels.h"
#include "runtime/arena_plan.h"

namespace skiff::cpu {
namespace {

using Kind = runtime::Storage::Kind;

class Workspace final : public runtime::Workspace {
 public:
  explicit Workspace(int threads) : threads_(threads), pool_(threads) {}

  int threads() const { return threads_; }
  size_t ReleaseMemory() override { return arena_.Release(); }
  Buffer& arena() { return arena_; }
  ThreadPool& pool() { return pool_; }

 private:
  int threads_;
  ThreadPool pool_;
  Buffer arena_;
};

std::vector<Operand> BindViews(const std::vector<runtime::View>& views, const ir::Bindings& bind) {
  std::vector<Operand> operands;
  operands.reserve(views.size());
  for (const runtime::View& view : views) {
    Operand& operand = operands.emplace_back(
        Operand{view.storage, bind(view.offset), view.dtype, bind(view.shape), bind(view.strides)});
    CheckRoomToVisit(operand.shape);
    if (Volume(operand.shape) == 0) operand.offset = 0;  // An empty slice may start anywhere.
    for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
      if (operand.shape[axis] == 1) operand.strides[axis] = 0;
    }
  }
  return operands;
}

BoundStep BindStep(const Step& step, const ir::Bindings& bind, int threads,
                   const Ints& column_shares) {
  BoundStep bound{BindViews(step.inputs, bind), BindViews(step.outputs, bind)};
  for (Operand& input : bound.inputs) input.column_shares = column_shares[input.storage];
  if (std::ranges::all_of(bound.outputs,
                          [](const Operand& output) { return Volume(output.shape) == 0; }))
    return bound;
  const Ints own = bind(step.shape_before_epilogue);
  if (own.empty() || own == bound.outputs[0].shape) {
    bound.tasks.push_back(step.kernel->Bind({bound.inputs, bound.outputs, bind, threads}));
    return bound;
  }

  // The epilogue broadcasts the kernel's result: run the kernel once for each copy of it.
  Ints copies = bound.outputs[0].shape;
  for (size_t axis = 0; axis < own.size(); ++axis) copies[axis] /= own[axis];
  constexpr int64_t kBytesOfTask = 1024;
  CheckRoomFor(Volume(copies) * kBytesOfTask);
  Ints index(own.size());
  do {
    const auto narrow = [&](Operand& operand) {
      for (size_t axis = 0; axis < own.size(); ++axis) {
        if (copies[axis] == 1) continue;
        operand.offset += index[axis] * std::exchange(operand.strides[axis], 0);
        operand.shape[axis] = 1;
      }
    };
    std::vector<Operand> inputs = bound.inputs;
    std::vector<Operand> outputs = bound.outputs;
    std::for_each(inputs.begin() + step.arity, inputs.end(), narrow);
    narrow(outputs[0]);
    bound.tasks.push_back(step.kernel->Bind({inputs, outputs, bind, threads}));
  } while (reference::Advance(index, copies));
  return bound;
}

class Execution final : public runtime::Execution {
 public:
  Execution(const Program& program, Workspace& workspace)
      : program_(program),
        workspace_(workspace),
        memory_(program.storages.size()),
        band_memory_(workspace.threads()) {
    for (size_t i = 0; i < memory_.size(); ++i) {
      const Kind kind = program.storages[i].kind;
      if (kind == Kind::kInput || kind == Kind::kOutput) ports_.push_back(i);
    }
  }

  void Run(const runtime::Request& request) override {
    if (request.extents_changed) Bind(request.bindings);
    Locate(request);
    const FlushDenormals flush;
    ThreadPool& pool = workspace_.pool();
    std::vector<double> seconds(request.profile != nullptr ? steps_.size() : 0);
    // Only its own chain touches a ring, so all chains can share a thread's table of addresses.
    if (!chains_.empty()) std::ranges::fill(band_memory_, memory_);
    auto chain = chains_.begin();
    for (int64_t step = 0; step < std::ssize(steps_);) {
      CheckDeadline();
      if (chain != chains_.end() && chain->steps.begin == step) {
        RunChain(*chain, pool, seconds);
        step = chain++->steps.end;
      } else {
        RunStep(step++, pool, seconds);
      }
    }
    for (size_t step = 0; step < seconds.size(); ++step) {
      request.profile->push_back(
          program_.steps[step].record.Profile(request.bindings, seconds[step]));
      const auto holds = [&](const Chain& c) {
        return c.steps.begin < static_cast<int64_t>(step) &&
               static_cast<int64_t>(step) < c.steps.end;
      };
      if (std::ranges::any_of(chains_, holds)) request.profile->back().step.kernel.insert(0, "| ");
    }
  }

 private:
  void Bind(const ir::Bindings& bind) {
    steps_.clear();
    storages_.clear();
    arena_ = nullptr;
    for (const runtime::Storage& storage : program_.storages) {
      storages_.push_back(
          {bind(storage.shape), storage.kind == Kind::kArena && storage.dtype == DType::kFloat32});
    }
    scratch_bytes_ = 0;
    shared_bytes_ = 0;
    Ints column_shares(storages_.size(), 1);
    for (const Step& step : program_.steps) {
      const int64_t index = std::ssize(steps_);
      const BoundStep& bound =
          steps_.emplace_back(BindStep(step, bind, workspace_.threads(), column_shares));
      for (const auto& task : bound.tasks) {
        scratch_bytes_ = std::max(scratch_bytes_, task->scratch_bytes);
        shared_bytes_ = std::max(shared_bytes_, task->shared_bytes);
        column_shares[bound.outputs[0].storage] = task->column_shares;
      }
      for (const auto* operands : {&bound.inputs, &bound.outputs}) {
        for (const Operand& operand : *operands) {
          Range& life = storages_[operand.storage].steps;
          life = {life.size() == 0 ? index : life.begin, index + 1};
        }
      }
    }
    chains_ = PlanChains(steps_, storages_, workspace_.threads());
    PlanMemory();
  }

  void PlanMemory() {
    // The steps of a chain run in turns, so whatever one of them touches is live throughout.
    std::vector<Range> spans(steps_.size());
    for (int64_t step = 0; step < std::ssize(steps_); ++step) spans[step] = {step, step + 1};
    for (const Chain& chain : chains_)
      std::fill(spans.begin() + chain.steps.begin, spans.begin() + chain.steps.end, chain.steps);
    blocks_.assign(storages_.size(), {});
    for (size_t i = 0; i < storages_.size(); ++i) {
      const Range life = storages_[i].steps;
      if (program_.storages[i].kind != Kind::kArena || life.size() == 0) continue;
      blocks_[i] = {CheckedMultiply(Volume(storages_[i].shape), SizeOf(program_.storages[i].dtype)),
                    static_cast<int>(spans[life.begin].begin),
                    static_cast<int>(spans[life.end - 1].end - 1)};
    }
    for (const Chain& chain : chains_) {
      for (const Ring& ring : chain.rings)
        blocks_[ring.storage].bytes = ring.bytes * workspace_.threads();
    }
    const std::vector<Overwrite> overwrites = FindOverwrites(steps_, storages_, chains_);
    for (const auto& [input, result] : overwrites | std::views::reverse) {
      blocks_[input].last_step = blocks_[result].last_step;
      blocks_[result].bytes = 0;
    }
    tensor_bytes_ = runtime::PlanArena(blocks_, kAlignment);
    for (const auto& [input, result] : overwrites) blocks_[result].offset = blocks_[input].offset;
  }

  // Finds the address of every storage for this run.
  void Locate(const runtime::Request& request) {
    std::byte* arena = workspace_.arena().Reserve(
        CheckedAdd(tensor_bytes_, scratch_bytes_ * workspace_.threads() + shared_bytes_));
    scratch_ = arena + tensor_bytes_;
    // An empty tensor may have no address, but tasks still work out where its rows would be.
    const auto memory_of = [&](const Tensor& tensor) {
      const void* data = tensor.raw() != nullptr ? tensor.raw() : arena;
      return Memory{static_cast<std::byte*>(const_cast<void*>(data))};
    };
    if (std::exchange(arena_, arena) != arena) {
      for (size_t i = 0; i < memory_.size(); ++i) {
        memory_[i] = program_.storages[i].kind == Kind::kConstant
                         ? memory_of(program_.constants[i])
                         : Memory{arena + blocks_[i].offset};
      }
    }
    for (const size_t i : ports_) {
      const runtime::Storage& storage = program_.storages[i];
      if (storage.kind == Kind::kOutput)
        request.outputs[storage.index]->Reset(storage.dtype, storages_[i].shape);
      memory_[i] = memory_of(storage.kind == Kind::kInput ? *request.inputs[storage.index]
                                                          : *request.outputs[storage.index]);
    }
  }

  ThreadContext ContextOf(int thread, const Memory* storages) const {
    return {storages, scratch_ + thread * scratch_bytes_,
            reinterpret_cast<float*>(scratch_ + workspace_.threads() * scratch_bytes_)};
  }

  void RunStep(int64_t step, ThreadPool& pool, std::vector<double>& seconds) const {
    const auto run = [&] {
      for (const auto& task : steps_[step].tasks) {
        task->Start();
        for (size_t stage = 0; stage < task->stages.size(); ++stage) {
          pool.Run(task->stages[stage], [&](int64_t part, int thread) {
            task->RunStage(stage, part, ContextOf(thread, memory_.data()));
          });
        }
        pool.Run(task->parts, [this, &task](int64_t part, int thread) {
          task->RunPart(part, ContextOf(thread, memory_.data()));
        });
        task->Finish(ContextOf(0, memory_.data()));
      }
    };
    if (seconds.empty()) return run();
    const Stopwatch stopwatch;
    run();
    seconds[step] = stopwatch.Seconds();
  }

  void RunChain(const Chain& chain, ThreadPool& pool, std::vector<double>& seconds) {
    for (int thread = 0; thread < workspace_.threads(); ++thread) {
      for (const Ring& ring : chain.rings)
        band_memory_[thread][ring.storage] = {memory_[ring.storage].data + thread * ring.bytes,
                                              ring.rows};
    }
    const Stopwatch whole;
    pool.Run(std::ssize(chain.strips), [&](int64_t strip, int thread) {
      const ThreadContext context = ContextOf(thread, band_memory_[thread].data());
      for (const Band& band : chain.strips[strip]) {
        if (pool.IsCancelled(thread)) return;
        const Task& task = *steps_[band.step].tasks[0];
        if (seconds.empty() || strip > 0) {
          task.RunRows(band.rows, context);
        } else {
          const Stopwatch stopwatch;
          task.RunRows(band.rows, context);
          seconds[band.step] += stopwatch.Seconds();
        }
      }
    });
    if (seconds.empty()) return;
    // The chain's time is divided among its steps in the proportions measured on the first strip.
    const std::span<double> shares =
        std::span(seconds).subspan(chain.steps.begin, chain.steps.size());
    const double scale =
        whole.Seconds() / std::max(1e-12, std::accumulate(shares.begin(), shares.end(), 0.0));
    for (double& share : shares) share *= scale;
  }

  const Program& program_;
  Workspace& workspace_;
  std::vector<size_t> ports_;  // The storages that are inputs or outputs.
  // These hold for the current shape.
  std::vector<BoundStep> steps_;
  std::vector<BoundStorage> storages_;
  std::vector<Chain> chains_;
  std::vector<runtime::ArenaBlock> blocks_;
  int64_t tensor_bytes_ = 0;
  int64_t scratch_bytes_ = 0;  // For each thread.
  int64_t shared_bytes_ = 0;
  // These hold for the current run.
  std::byte* arena_ = nullptr;  // The arena's address when memory_ was filled in.
  std::vector<Memory> memory_;
  // Each thread has a copy of memory_ that points to its own rings.
  std::vector<std::vector<Memory>> band_memory_;
  std::byte* scratch_ = nullptr;
};

class Executable final : public runtime::Executable {
 public:
  explicit Executable(Program program) : program_(std::move(program)) {}

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces& workspaces) const override {
    const int threads =
        workspaces.threads == 0 ? program_.threads : std::min(workspaces.threads, program_.threads);
    return std::make_unique<Execution>(program_, workspaces.Get<Workspace>(threads));
  }

  std::vector<StepInfo> Steps() const override {
    std::vector<StepInfo> steps(program_.steps.size());
    std::ranges::transform(program_.steps, steps.begin(),
                           [](const Step& step) { return step.record.info(); });
    return steps;
  }

 private:
  Program program_;
};

}  // namespace

std::unique_ptr<runtime::Executable> MakeExecutable(Program program) {
  return std::make_unique<Executable>(std::move(program));
}

}  // namespace skiff::cpu
