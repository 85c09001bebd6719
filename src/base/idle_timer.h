// Does something once its owner has been idle for a while. It has a thread only while it waits.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

namespace skiff {

class IdleTimer {
 public:
  using Clock = std::chrono::steady_clock;

  // `action` runs on the timer's thread. It must not throw, or wait for a caller of Restart.
  IdleTimer(Clock::duration delay, std::function<void()> action);

  // Starts the delay anew. If no thread can be started, the action is left out.
  void Restart() noexcept;

 private:
  void Wait(const std::stop_token& stop);

  Clock::duration delay_;
  std::function<void()> action_;
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  Clock::time_point due_;
  bool is_waiting_ = false;
  std::jthread thread_;  // It comes last, so that it ends before the rest is destroyed.
};

}  // namespace skiff
