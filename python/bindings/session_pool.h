// The sessions of a skiff.Model. The pool grows to the number of threads that call the model at
// once, and shrinks again when they stop. The GIL guards it, as a fork could leave a mutex locked.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "skiff/session.h"

namespace skiff::python {

class SessionPool {
 public:
  // Sessions have the limits with which the model was loaded.
  explicit SessionPool(Model model);
  SessionPool(const SessionPool&) = delete;
  SessionPool& operator=(const SessionPool&) = delete;

  const Model& model() const { return model_; }
  // Seeds the random operators. It must come before the first run.
  void Seed(uint64_t seed);

  // Runs without the GIL. A model with buffers has one session, and so one history: its callers
  // must take turns.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs);
  void ResetBuffers();
  // Gives back all the memory and threads that no call is using.
  void ReleaseMemory();

  // Returns in how many seconds to call Trim, or zero if there is no need or such a call is due.
  double TakeTrimDelay();
  // Drops the sessions that have been idle for a while. The last stays, unless it holds on to large
  // results.
  void Trim();

 private:
  using Clock = std::chrono::steady_clock;
  struct Idle {
    std::unique_ptr<Session> session;
    Clock::time_point since;
    bool has_large_results = false;
  };

  std::unique_ptr<Session> NewSession();

  Model model_;
  SessionOptions options_;
  std::unique_ptr<Session> only_;  // It is set if the model has buffers.
  std::vector<Idle> idle_;         // The most recently used comes last, and is used next.
  Clock::time_point next_request_to_trim_;
};

}  // namespace skiff::python
