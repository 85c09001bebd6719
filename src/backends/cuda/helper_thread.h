// A thread that does one job beside its owner's. Starting a thread for each would take as long as
// the job saves.
#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace skiff::cuda {

class HelperThread {
 public:
  // Returns when both have ended, and throws what either threw.
  void RunBoth(const std::function<void()>& own, const std::function<void()>& other);

 private:
  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::packaged_task<void()> job_;
  std::jthread thread_;  // From the first job on.
};

}  // namespace skiff::cuda
