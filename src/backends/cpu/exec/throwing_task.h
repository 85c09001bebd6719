// Lets the parts of a task throw. One of several parts may not, so the error of the first that
// fails is kept for Task::Finish.
#pragma once

#include <cstdint>
#include <exception>
#include <mutex>
#include <utility>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

class ThrowingTask : public Task {
 public:
  // A run that was stopped may have left its error.
  void Start() const final { error_ = nullptr; }

  void RunPart(int64_t part, const ThreadContext& context) const final {
    if (parts == 1) return TryPart(part, context);
    try {
      TryPart(part, context);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (error_ && failed_part_ < part) return;
      error_ = std::current_exception();
      failed_part_ = part;
    }
  }

  void Finish(const ThreadContext&) const final {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 protected:
  virtual void TryPart(int64_t part, const ThreadContext& context) const = 0;

 private:
  mutable std::mutex mutex_;
  mutable std::exception_ptr error_;
  mutable int64_t failed_part_ = 0;
};

}  // namespace skiff::cpu
