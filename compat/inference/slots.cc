#include "slots.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "skiff/error.h"

namespace paddle_infer::detail {
namespace {

// Reads a limit from the environment, since Paddle's Config has no setting for one and many
// clients' code cannot change.
double LimitIn(const std::string& variable) {
  const char* text = std::getenv(variable.c_str());
  if (text == nullptr) return 0;
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double limit = 0;
  stream >> limit;
  if (*text == '\0' || (stream && stream.eof() && limit >= 0 && limit <= 1e9)) return limit;
  throw skiff::Error(variable + " is '" + text + "', but must be a number from 0 to 1e9");
}

// Of the APIs that make a predictor, only Paddle-Lite's lists places.
bool IsForPaddleLite(const skiff::Model& model) { return !model.options().places.empty(); }

skiff::SessionOptions OptionsFor(void* stream, bool outputs_on_gpu) {
  return {
      .stream = stream,
      .outputs_on_gpu = outputs_on_gpu,
      .memory_limit = static_cast<size_t>(std::ceil(LimitIn("SKIFF_MEMORY_LIMIT_MB") * (1 << 20))),
      .time_limit = LimitIn("SKIFF_TIME_LIMIT")};
}

std::vector<Slot> SlotsFor(const std::vector<skiff::TensorInfo>& tensors, bool are_inputs) {
  std::vector<Slot> slots;
  slots.reserve(tensors.size());
  for (const skiff::TensorInfo& tensor : tensors) {
    slots.push_back({&tensor, slots.size(), are_inputs});
  }
  return slots;
}

Slot& Named(std::vector<Slot>& slots, const std::string& name, const char* kind) {
  for (Slot& slot : slots) {
    if (slot.declared->name == name) return slot;
  }
  std::string message = std::string("the model has no ") + kind + " '" + name + "'; it has:";
  for (const Slot& slot : slots) message += " '" + slot.declared->name + "'";
  throw skiff::Error(message);
}

}  // namespace

Slots::Slots(const skiff::Model& model, void* stream)
    : allows_gpu_tensors_(!IsForPaddleLite(model)),
      session_(model, OptionsFor(stream, allows_gpu_tensors_)),
      input_slots_(SlotsFor(model.inputs(), true)),
      output_slots_(SlotsFor(model.outputs(), false)),
      inputs_(model.inputs().size()) {}

Slot& Slots::Input(const std::string& name) { return Named(input_slots_, name, "input"); }
Slot& Slots::Output(const std::string& name) { return Named(output_slots_, name, "output"); }

std::unique_lock<std::recursive_mutex> Slots::Enter() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) throw skiff::Error("two threads are using one predictor: give each thread a Clone");
  return lock;
}

const skiff::Tensor* Slots::Find(const Slot& slot) const {
  if (!slot.is_input) return outputs_ ? &(*outputs_)[slot.position] : nullptr;
  const skiff::Tensor& input = inputs_[slot.position];
  return input.defined() && input.shape() == slot.shape ? &input : nullptr;
}

const skiff::Tensor& Slots::Get(const Slot& slot) const {
  if (const skiff::Tensor* tensor = Find(slot)) return *tensor;
  const std::string& name = slot.declared->name;
  if (!slot.is_input) throw skiff::Error("the output '" + name + "' is empty: call Run first");
  throw skiff::Error("the input '" + name + "' is not set: call " +
                     (slot.shape ? "CopyFromCpu after Reshape" : "Reshape and CopyFromCpu"));
}

skiff::Tensor& Slots::Storage(const Slot& slot) {
  if (!slot.is_input) {
    throw skiff::Error("'" + slot.declared->name + "' is an output, which can only be read");
  }
  return inputs_[slot.position];
}

const std::vector<skiff::Tensor>& Slots::Inputs() {
  outputs_ = nullptr;
  for (const Slot& slot : input_slots_) {
    Get(slot);
    inputs_[slot.position].set_lod(slot.lod);
  }
  return inputs_;
}

const std::vector<skiff::Tensor>& Slots::Run(const std::vector<skiff::Tensor>& inputs) {
  // If the run fails, the earlier results must not be taken for its own.
  outputs_ = nullptr;
  ++runs_since_shrinking_;
  latest_request_ = 0;
  for (const skiff::Tensor& input : inputs) latest_request_ += input.bytes();
  largest_request_ = std::max(largest_request_, latest_request_);
  outputs_ = &session_.Run(inputs);
  return *outputs_;
}

// Some clients call this after every run, so that one huge request does not hold memory for ever.
// Getting fresh pages from the system for each run can take as long as the run itself, so such a
// client keeps its memory while its requests are at least a quarter of the largest.
size_t Slots::TryShrinkMemory() {
  const bool is_habit = has_shrunk_ && runs_since_shrinking_ == 1;
  has_shrunk_ = true;
  runs_since_shrinking_ = 0;
  if (is_habit && 4 * latest_request_ >= largest_request_) return 0;
  largest_request_ = 0;
  return session_.ReleaseMemory();
}

void Slots::Clear() {
  outputs_ = nullptr;
  inputs_.assign(inputs_.size(), {});
  session_.ReleaseMemory();
}

}  // namespace paddle_infer::detail
