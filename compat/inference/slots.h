// The state that a predictor and its handles share: the session, and the named inputs and outputs.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "claim.h"
#include "load.h"
#include "skiff/session.h"

namespace paddle_infer::detail {

// Memory that a thread has a pointer to. It is kept from reuse by other threads' requests.
struct Loan {
  Thread thread;
  skiff::Tensor tensor;
};

struct Slot {
  const skiff::TensorInfo* declared;
  size_t position;
  bool is_input;
  // Only inputs use these. Paddle's clients give the shape, the elements and the offsets in
  // separate calls.
  std::optional<std::vector<int64_t>> shape;
  std::vector<std::vector<int64_t>> lod;
  skiff::Tensor whole;  // It owns the elements while the input is only the first of them.
  // Only outputs use this. It is the caller's memory, which each run fills.
  skiff::Tensor shared;

  Claim shape_claim;
  Claim lod_claim;
  Claim claim;  // This one is on the elements.
  std::vector<Loan> loans;
};

// Throws if another thread has replaced what this one set or was to read.
void ExpectOwn(const Slot& slot, Claim& claim);

class Slots {
 public:
  Slots(const LoadedModel& loaded, void* stream, std::function<bool()> should_stop);

  const skiff::Model& model() const { return session_.model(); }
  LoadedModel loaded() const { return {model(), calibration_}; }
  void* stream() const { return session_.stream(); }
  const std::function<bool()>& should_stop() const { return should_stop_; }
  // Tells whether inputs and outputs may stay in GPU memory. Paddle-Lite's must be host memory.
  bool allows_gpu_tensors() const { return allows_gpu_tensors_; }
  Slot& Input(const std::string& name);
  Slot& Output(const std::string& name);

  // The returned lock must be held around all of the calls below. Throws if another thread holds
  // it.
  std::unique_lock<std::recursive_mutex> Enter();

  // Returns null if the slot has no elements, or none of the shape that it was last given.
  const skiff::Tensor* Find(const Slot& slot) const;
  // This is like Find, but throws instead of returning null.
  const skiff::Tensor& Get(const Slot& slot) const;
  // Returns the tensor that keeps an input's elements. Throws for an output.
  skiff::Tensor& Storage(const Slot& slot);

  // Call this before giving an input new elements. Returns whether it must not reuse its memory,
  // because another thread may still be filling that.
  bool ClaimElements(Slot& slot);
  // Records that the current thread gets a pointer to the slot's elements.
  void Lend(Slot& slot);
  // Call this before a run on a new request. `requester` is to read the results from the handles.
  void ClaimResults(const Thread& requester);

  // Returns the inputs as the handles have set them. Throws if one is missing or lost.
  const std::vector<skiff::Tensor>& Inputs();
  const std::vector<skiff::Tensor>& Run(const std::vector<skiff::Tensor>& inputs);
  size_t TryShrinkMemory();
  void Clear();
  void ResetBuffers() { session_.ResetBuffers(); }

 private:
  bool allows_gpu_tensors_;
  std::function<bool()> should_stop_;
  std::optional<skiff::Calibration> calibration_;
  skiff::Session session_;
  std::recursive_mutex mutex_;  // It is recursive because a hook may use the handles.
  std::vector<Slot> input_slots_;
  std::vector<Slot> output_slots_;
  std::vector<skiff::Tensor> inputs_;
  // The thread that last changed an input, if any has since the last run. The results will be its.
  std::optional<Thread> requester_;
  bool is_running_ = false;
  // These belong to the session, and are null unless the last run succeeded.
  const std::vector<skiff::Tensor>* outputs_ = nullptr;

  // TryShrinkMemory decides by these. A request's size is that of its inputs.
  bool has_shrunk_ = false;
  int64_t runs_since_shrinking_ = 0;
  size_t latest_request_ = 0;
  size_t largest_request_ = 0;
};

}  // namespace paddle_infer::detail
