#include "runtime/loop_states.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "base/check.h"
#include "reference/kernels.h"

namespace skiff::runtime {
namespace {

using Kind = StateUpdate::Kind;

// Assigning this lets go of a tensor's elements, but keeps the room for its shape.
const Tensor kNone;

ir::Value* BeforeReshapes(ir::Value* value) {
  while (value->From<ir::Reshape>() != nullptr) value = value->Operand(0);
  return value;
}

// Returns the node that gives `next`, apart from reshapes, if nothing else needs its result.
const ir::Node* SoleProducer(const ir::Value* next) {
  while (next->uses == 1 && next->From<ir::Reshape>() != nullptr) next = next->Operand(0);
  const bool is_sole = next->uses == 1 && next->producer != nullptr &&
                       next->producer->epilogue.empty() && !next->is_constant;
  return is_sole ? next->producer : nullptr;
}

// Whether `part` is the start of `state` along `axis`. Reshapes keep the start of the first axis.
bool IsStartOf(const ir::Value* state, ir::Value* part, int axis) {
  const auto* slice = part->From<ir::Slice>();
  if (slice != nullptr && slice->axis == axis && slice->start == 0 && slice->step == 1)
    part = part->Operand(0);
  return (axis == 0 ? BeforeReshapes(part) : part) == state;
}

// If the state can change in place, puts the parts of the change among `outputs`.
StateUpdate PlanUpdate(const ir::Value* state, size_t output,
                       std::vector<const ir::Value*>& outputs) {
  StateUpdate update{.sources = {{output}}, .next_shape = outputs[output]->shape};
  const ir::Node* node = SoleProducer(outputs[output]);
  if (node == nullptr) return update;
  update.shape = node->output()->shape;
  update.origin = node->origin;
  if (const auto* concat = node->As<ir::Concat>();
      concat != nullptr && node->inputs.size() > 1 &&
      IsStartOf(state, node->inputs[0], concat->axis) &&
      (concat->axis == 0 || update.shape == update.next_shape)) {
    update.kind = Kind::kAppend;
    update.axis = concat->axis;
    update.kept = node->inputs[0]->shape[concat->axis];
  } else if (const auto* scatter = node->As<ir::Scatter>();
             scatter != nullptr && BeforeReshapes(node->inputs[0]) == state) {
    update.kind = Kind::kScatter;
    update.scatter = *scatter;
  } else {
    return update;
  }
  outputs[output] = node->inputs[1];
  for (size_t i = 2; i < node->inputs.size(); ++i) {
    update.sources.push_back({outputs.size()});
    outputs.push_back(node->inputs[i]);
  }
  return update;
}

void CopyRows(const void* source, int64_t source_pitch, void* target, int64_t target_pitch,
              int64_t rows, int64_t row_bytes) {
  for (int64_t row = 0; row < rows && row_bytes > 0; ++row) {
    std::copy_n(static_cast<const std::byte*>(source) + row * source_pitch, row_bytes,
                static_cast<std::byte*>(target) + row * target_pitch);
  }
}

}  // namespace

void CopyTensor(const Tensor& source, Tensor& target) {
  target.Reset(source.dtype(), source.shape());
  source.CopyTo(target.raw());
}

LoopBody PlanLoopBody(const ir::Graph& body, size_t count, size_t first_output) {
  std::vector<const ir::Value*> outputs(body.outputs.begin(), body.outputs.end());
  std::vector<StateUpdate> updates;
  updates.reserve(count);
  for (size_t i = 0; i < count; ++i)
    updates.push_back(PlanUpdate(body.inputs[i].get(), first_output + i, outputs));
  Selection selection = Select(body, outputs);
  std::unordered_set<const ir::Value*> read(outputs.begin(), outputs.end());
  for (const ir::Node* node : selection.nodes)
    read.insert(node->inputs.begin(), node->inputs.end());

  // A step gets new memory for a result whose old memory is still shared, so a computed value is
  // never overwritten. Neither is a state, unless it changes in place.
  const auto can_share = [&](const ir::Value* value) {
    for (size_t i = 0; i < count; ++i) {
      if (value == body.inputs[i].get()) return updates[i].kind == Kind::kReplace;
    }
    return value->producer != nullptr && !value->is_constant;
  };
  for (size_t i = 0; i < count; ++i) {
    StateUpdate& update = updates[i];
    update.is_read = read.contains(body.inputs[i].get());
    for (StateUpdate::Source& source : update.sources)
      source.can_share = can_share(outputs[source.output]);
  }
  return {std::move(selection), std::move(updates)};
}

LoopStates::LoopStates(std::span<const StateUpdate> updates) : updates_(updates) {
  for (const StateUpdate& update : updates)
    states_.push_back({std::vector<Tensor>(update.sources.size())});
}

void LoopStates::Start(std::span<const Tensor* const> initial, std::span<Tensor* const> results) {
  results_ = results;
  for (size_t i = 0; i < updates_.size(); ++i) {
    CopyTensor(*initial[i], *results[i]);
    if (updates_[i].kind != Kind::kAppend) continue;
    const int64_t rows = Volume(std::span(results[i]->shape()).first(updates_[i].axis));
    const auto row_bytes = static_cast<int64_t>(results[i]->bytes() / std::max<int64_t>(rows, 1));
    states_[i].growth = {*results[i], rows, row_bytes, row_bytes};
  }
}

void LoopStates::PassTo(PlanRunner& body) const {
  for (size_t i = 0; i < updates_.size(); ++i) body.SetInput(i, *results_[i]);
}

void LoopStates::Advance(PlanRunner& body, const ir::Bindings& bind) {
  // An output may be any of the present states, so all are taken before any changes.
  for (size_t i = 0; i < updates_.size(); ++i) {
    auto taken = states_[i].sources.begin();
    for (const auto [output, can_share] : updates_[i].sources) {
      if (can_share) {
        *taken++ = body.output(output);
      } else {
        CopyTensor(body.output(output), *taken++);
      }
    }
  }
  for (size_t i = 0; i < updates_.size(); ++i) {
    const StateUpdate& update = updates_[i];
    std::vector<Tensor>& sources = states_[i].sources;
    if (update.kind == Kind::kAppend) {
      Append(i, bind);
    } else if (update.kind == Kind::kScatter) {
      Scatter(i, bind);
    } else {
      std::swap(*results_[i], sources[0]);
      body.Recycle(update.sources[0].output, sources[0]);
    }
    for (size_t k = 0; k < sources.size(); ++k) {
      if (update.sources[k].can_share) sources[k] = kNone;
    }
  }
}

void LoopStates::Append(size_t index, const ir::Bindings& bind) {
  const StateUpdate& update = updates_[index];
  const DType dtype = results_[index]->dtype();
  Growth& growth = states_[index].growth;
  const Ints shape = bind(update.shape);
  const int64_t bytes_of_index =
      CheckedMultiply(Volume(std::span(shape).subspan(update.axis + 1)), SizeOf(dtype));
  const int64_t kept_bytes = bind(update.kept) * bytes_of_index;
  growth.row_bytes = CheckedMultiply(shape[update.axis], bytes_of_index);
  // Doubling makes the copies linear in all. A body that reads the state needs its rows dense.
  const bool must_be_dense = update.is_read && growth.rows > 1;
  if (must_be_dense ? growth.row_bytes != growth.pitch : growth.row_bytes > growth.pitch) {
    const int64_t pitch = CheckedMultiply(growth.row_bytes, must_be_dense ? 1 : 2);
    Tensor storage(DType::kUInt8, {growth.rows, pitch});
    CopyRows(growth.storage.raw(), growth.pitch, storage.raw(), pitch, growth.rows, kept_bytes);
    growth.storage = std::move(storage);
    growth.pitch = pitch;
  }
  std::byte* end = static_cast<std::byte*>(growth.storage.raw()) + kept_bytes;
  for (const Tensor& part : states_[index].sources) {
    const int64_t part_bytes = part.shape()[update.axis] * bytes_of_index;
    CopyRows(part.raw(), part_bytes, end, growth.pitch, growth.rows, part_bytes);
    end += part_bytes;
  }
  *results_[index] = Tensor::Borrow(dtype, bind(update.next_shape), growth.storage.raw());
}

void LoopStates::Scatter(size_t index, const ir::Bindings& bind) {
  const StateUpdate& update = updates_[index];
  Tensor target = results_[index]->Reshaped(bind(update.shape));
  const std::array operands = {target, states_[index].sources[0], states_[index].sources[1]};
  try {
    if (target.size() > 0) reference::Run(update.scatter, {operands, {&target, 1}, bind});
  } catch (const Error& error) {
    Fail("{}: {}", update.origin, error.what());
  }
  *results_[index] = target.Reshaped(bind(update.next_shape));
}

void LoopStates::Finish() {
  for (size_t i = 0; i < updates_.size(); ++i) {
    if (updates_[i].kind != Kind::kAppend) continue;
    const Growth growth = std::exchange(states_[i].growth, {});
    Tensor dense(results_[i]->dtype(), results_[i]->shape());
    CopyRows(growth.storage.raw(), growth.pitch, dense.raw(), growth.row_bytes, growth.rows,
             growth.row_bytes);
    *results_[i] = std::move(dense);
  }
}

size_t LoopStates::ReleaseMemory() {
  size_t bytes = 0;
  for (State& state : states_) {
    for (Tensor& source : state.sources) bytes += std::exchange(source, {}).bytes();
    bytes += std::exchange(state.growth, {}).storage.bytes();
  }
  return bytes;
}

}  // namespace skiff::runtime
