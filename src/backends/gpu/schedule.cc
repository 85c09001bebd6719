// Records each buffer's lifetime, and places the buffers in the arena for each new shape.
#include "backends/gpu/schedule.h"

#include <algorithm>
#include <bitset>

#include "reference/evaluate.h"
#include "reference/indices.h"

namespace skiff::gpu {

namespace {

using enum runtime::Storage::Kind;

// Overlap costs memory, so it is provided for only among tasks that are fewer than this far apart,
// and for buffers too small to keep the whole device busy.
constexpr int kOverlapWindow = 24;
constexpr int64_t kMostOverlapBytes = 4 << 20;

}  // namespace

Schedule::Schedule(const runtime::Layout& layout, const Formats& formats) {
  const std::vector<StorageType> types = ChooseStorageTypes(layout, formats);
  for (size_t i = 0; i < types.size(); ++i) {
    const runtime::Storage& storage = layout.storages[i];
    Buffer& buffer = buffers_.emplace_back(
        Buffer{storage.kind, storage.index, types[i], dims_.Add(storage.shape)});
    if (storage.kind == kInput) buffer.first_task = buffer.last_task = 0;
    if (storage.kind == kOutput) buffer.last_task = INT_MAX;
  }
}

void Schedule::Add(const runtime::Operation& operation, const runtime::Layout& layout,
                   std::string_view device, bool owns_weights, const Upload& upload,
                   std::string_view kernel) {
  const int task = static_cast<int>(tasks_.size());
  const auto use = [&](const runtime::View& view) {
    Buffer& buffer = buffers_[view.storage];
    buffer.first_task = std::min(buffer.first_task, task);
    buffer.last_task = std::max(buffer.last_task, task);
    if (buffer.kind == kConstant && buffer.constant == nullptr)
      buffer.constant = upload(reference::Evaluate(layout.storages[view.storage].constant));
  };
  for (size_t i = 0; i < operation.inputs.size(); ++i) {
    if (i != 1 || !owns_weights) use(operation.inputs[i]);
  }
  std::ranges::for_each(operation.outputs, use);
  tasks_.push_back(
      {Enter(operation.inputs), Enter(operation.outputs), RecordOf(operation, device, kernel)});
}

void Schedule::AllowOverlap() {
  const auto extend = [&](int task, int other) {
    for (const auto* locations : {&tasks_[task].inputs, &tasks_[task].outputs}) {
      for (const Location& location : *locations) {
        Buffer& buffer = buffers_[location.buffer];
        buffer.first_overlap = std::min(buffer.first_overlap, other);
        buffer.last_overlap = std::max(buffer.last_overlap, other);
      }
    }
  };
  // Bit i says that the task needs the one i places before it, directly or not.
  std::vector<std::bitset<kOverlapWindow>> needs(tasks_.size());
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    const std::vector<Location>& inputs = tasks_[task].inputs;
    for (int back = 1; back < std::min(task + 1, kOverlapWindow); ++back) {
      if (needs[task][back]) continue;
      const int other = task - back;
      if (std::ranges::find_first_of(inputs, tasks_[other].outputs, {}, &Location::buffer,
                                     &Location::buffer) != inputs.end()) {
        needs[task] |= needs[other] << back;
        needs[task][back] = true;
      } else {
        extend(task, other);
        extend(other, task);
      }
    }
  }
}

std::vector<StepInfo> Schedule::Steps() const {
  std::vector<StepInfo> steps;
  steps.reserve(tasks_.size());
  for (const Task& task : tasks_) steps.push_back(task.record.info());
  return steps;
}

std::vector<Schedule::Location> Schedule::Enter(const std::vector<runtime::View>& views) {
  std::vector<Location> locations;
  locations.reserve(views.size());
  for (const runtime::View& view : views)
    locations.push_back(
        {view.storage, dims_.Add(view.offset), dims_.Add(view.shape), dims_.Add(view.strides)});
  return locations;
}

void ThrowFault(const runtime::StepRecord& task, bool divided_by_zero, int64_t index,
                int64_t extent) {
  const std::string& origin = task.info().origin;
  Check(!divided_by_zero, "{}: an integer is divided by zero", origin);
  reference::FailIndex(origin, index, extent);
}

int64_t BoundSchedule::Plan(const ir::Bindings& bind) {
  const std::vector<Schedule::Buffer>& buffers = schedule_.buffers_;
  values_ = bind(schedule_.dims_.dims());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Schedule::Buffer& buffer = buffers[i];
    if (buffer.kind == kConstant || buffer.last_task < 0) continue;
    blocks_[i] = {BytesOf(buffer.type.dtype, ValuesOf(buffer.shape)), buffer.first_task,
                  buffer.last_task};
    if (blocks_[i].bytes > kMostOverlapBytes) continue;
    blocks_[i].first_step = std::min(buffer.first_task, buffer.first_overlap);
    blocks_[i].last_step = std::max(buffer.last_task, buffer.last_overlap);
  }
  const int64_t bytes = runtime::PlanArena(blocks_, 256);
  inputs_.clear();
  outputs_.clear();
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Schedule::Buffer& buffer = buffers[i];
    if (buffer.kind != kInput && buffer.kind != kOutput) continue;
    const Sizes shape = ValuesOf(buffer.shape);
    (buffer.kind == kInput ? inputs_ : outputs_)
        .push_back({buffer.index,
                    buffer.type.dtype,
                    {shape.begin(), shape.end()},
                    blocks_[i].offset,
                    static_cast<int>(i)});
  }
  return bytes;
}

Operand BoundSchedule::Bind(const Schedule::Location& location) const {
  const Schedule::Buffer& buffer = schedule_.buffers_[location.buffer];
  const Operand operand = {
      buffer.constant,
      buffer.type.dtype,
      ValuesOf(location.shape),
      ValuesOf(location.strides),
      buffer.kind == kConstant,
      blocks_[location.buffer].offset +
          values_[location.offset] * static_cast<int64_t>(SizeOf(buffer.type.dtype)),
      buffer.type.scale};
  BytesOf(operand.dtype, operand.shape);  // A broadcast view can be larger than its buffer.
  return operand;
}

bool BoundSchedule::Conflict(int task, int other) const {
  using Locations = std::vector<Schedule::Location>;
  // Tasks that write one buffer write different parts of it, as for a concatenation.
  const auto meet = [&](const Locations& written, const Locations& used, bool both_write) {
    return std::ranges::any_of(written, [&](const Schedule::Location& x) {
      return std::ranges::any_of(used, [&](const Schedule::Location& y) {
        const runtime::ArenaBlock& a = blocks_[x.buffer];
        const runtime::ArenaBlock& b = blocks_[y.buffer];
        return !(both_write && x.buffer == y.buffer) &&
               std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
      });
    });
  };
  const Schedule::Task& a = schedule_.tasks_[task];
  const Schedule::Task& b = schedule_.tasks_[other];
  return meet(a.outputs, b.inputs, false) || meet(b.outputs, a.inputs, false) ||
         meet(a.outputs, b.outputs, true);
}

Sizes BoundSchedule::ValuesOf(const PerAxis<int>& dims) const {
  Sizes values;
  for (const int dim : dims) values.push_back(values_[dim]);
  return values;
}

}  // namespace skiff::gpu
