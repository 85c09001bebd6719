#include "slots.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "skiff/error.h"

namespace paddle_infer::detail {
namespace {

// Of the APIs that make a predictor, only Paddle-Lite's lists places.
bool IsForPaddleLite(const skiff::Model& model) { return !model.options().places.empty(); }

skiff::SessionOptions OptionsFor(const skiff::Model& model, void* stream,
                                 const std::function<bool()>& should_stop) {
  return {.stream = stream,
          .outputs_on_gpu = !IsForPaddleLite(model),
          .memory_limit = model.options().memory_limit,
          .time_limit = model.options().time_limit,
          .should_stop = should_stop};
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

// Ends the loans to this thread, and to those that have ended.
void EndLoans(Slot& slot, const Thread& thread) {
  std::erase_if(slot.loans,
                [&](const Loan& loan) { return loan.thread == thread || loan.thread.has_ended(); });
}

// Ends the loans of this memory.
void EndLoans(Slot& slot, const skiff::Tensor& tensor) {
  std::erase_if(slot.loans, [&](const Loan& loan) { return loan.tensor.raw() == tensor.raw(); });
}

// As in Paddle, an input that was reshaped to fewer elements than it was given is the first ones.
void CutToShape(Slot& slot, skiff::Tensor& input) {
  if (slot.whole.raw() != input.raw()) slot.whole = {};
  if (!input.defined() || !slot.shape) return;
  const double size =
      std::reduce(slot.shape->begin(), slot.shape->end(), 1.0, std::multiplies<double>());
  if (size >= static_cast<double>(input.size())) return;
  if (!slot.whole.defined()) slot.whole = input;
  input = input.on_gpu()
              ? skiff::Tensor::BorrowOnGpu(input.dtype(), *slot.shape, input.raw(), input.gpu())
              : skiff::Tensor::Borrow(input.dtype(), *slot.shape, input.raw());
}

// As in Paddle, a result that does not fit ends the sharing, and is then read through its handle.
void FillShared(Slot& slot, const skiff::Tensor& result) {
  skiff::Tensor& shared = slot.shared;
  if (shared.dtype() != result.dtype() || shared.size() < result.size()) shared = {};
  if (!shared.defined()) return;
  if (shared.on_gpu()) {
    skiff::Tensor::BorrowOnGpu(result.dtype(), result.shape(), shared.raw(), shared.gpu())
        .CopyFrom(result.raw());
  } else {
    result.CopyTo(shared.raw());
  }
  slot.claim.Settle();
}

}  // namespace

void ExpectOwn(const Slot& slot, Claim& claim) {
  if (!claim.IsLost()) return;
  throw skiff::Error(std::string("another thread has replaced this thread's ") +
                     (slot.is_input ? "input '" : "result '") + slot.declared->name +
                     "' in their shared predictor: give each thread a Clone");
}

Slots::Slots(const LoadedModel& loaded, void* stream, std::function<bool()> should_stop)
    : allows_gpu_tensors_(!IsForPaddleLite(loaded.model)),
      should_stop_(std::move(should_stop)),
      calibration_(loaded.calibration),
      session_(loaded.model, OptionsFor(loaded.model, stream, should_stop_)),
      input_slots_(SlotsFor(loaded.model.inputs(), true)),
      output_slots_(SlotsFor(loaded.model.outputs(), false)),
      inputs_(loaded.model.inputs().size()) {}

Slot& Slots::Input(const std::string& name) { return Named(input_slots_, name, "input"); }
Slot& Slots::Output(const std::string& name) { return Named(output_slots_, name, "output"); }

std::unique_lock<std::recursive_mutex> Slots::Enter() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) throw skiff::Error("two threads are using one predictor: give each thread a Clone");
  if (is_running_)
    throw skiff::Error("a signal's handler cannot use the predictor that is running");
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

bool Slots::ClaimElements(Slot& slot) {
  ExpectOwn(slot, slot.shape_claim);
  const Thread thread = Thread::Current();
  const skiff::Tensor& input = inputs_[slot.position];
  EndLoans(slot, thread);
  // Without a Reshape of its own, a thread goes on with the same request, and in the same memory.
  if (!slot.shape_claim.IsHeld(thread)) EndLoans(slot, input);
  slot.shape_claim.Settle();
  slot.claim.Replace(thread);
  requester_ = thread;
  return std::ranges::any_of(slot.loans,
                             [&](const Loan& loan) { return loan.tensor.raw() == input.raw(); });
}

void Slots::Lend(Slot& slot) {
  const Thread thread = Thread::Current();
  if (!slot.claim.IsHeld(thread)) return;
  EndLoans(slot, thread);
  slot.loans.push_back({thread, Get(slot)});
}

void Slots::ClaimResults(const Thread& requester) {
  const Thread runner = Thread::Current();
  for (Slot& slot : output_slots_) {
    slot.claim.Replace(requester);
    slot.claim.Forgive(runner);
    EndLoans(slot, requester);
    EndLoans(slot, runner);
  }
}

const std::vector<skiff::Tensor>& Slots::Inputs() {
  // A thread that has lost its request must leave the other's results alone.
  for (Slot& slot : input_slots_) {
    ExpectOwn(slot, slot.claim);
    ExpectOwn(slot, slot.lod_claim);
  }
  outputs_ = nullptr;
  for (Slot& slot : input_slots_) {
    CutToShape(slot, inputs_[slot.position]);
    Get(slot);
  }
  for (Slot& slot : input_slots_) {
    inputs_[slot.position].set_lod(slot.lod);
    slot.lod_claim.Settle();
    slot.claim.Settle();
    EndLoans(slot, inputs_[slot.position]);
  }
  if (const std::optional<Thread> requester = std::exchange(requester_, {})) {
    ClaimResults(*requester);
  } else {
    // A run on unchanged inputs answers the same request again, in the same memory.
    for (Slot& slot : output_slots_) slot.loans.clear();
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
  is_running_ = true;
  try {
    const std::vector<skiff::Tensor>& outputs = session_.Run(inputs);
    if (calibration_) calibration_->Observe(inputs);
    outputs_ = &outputs;
  } catch (...) {
    is_running_ = false;
    for (Slot& slot : output_slots_) slot.claim.Settle();  // Nobody waits for these results now.
    throw;
  }
  is_running_ = false;
  for (Slot& slot : output_slots_) FillShared(slot, (*outputs_)[slot.position]);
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
  for (std::vector<Slot>* slots : {&input_slots_, &output_slots_}) {
    for (Slot& slot : *slots) EndLoans(slot, Thread::Current());
  }
  for (Slot& slot : input_slots_) slot.whole = {};
  for (Slot& slot : output_slots_) slot.shared = {};
  inputs_.assign(inputs_.size(), {});
  session_.ReleaseMemory();
}

}  // namespace paddle_infer::detail
