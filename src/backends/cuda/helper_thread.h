// A thread that does one job while its owner does another. It is kept between jobs, because
// starting a thread would take as long as a job saves.
#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace skiff::cuda {

class HelperThread {
 public:
  // Runs `own` on the caller's thread and `other` on the helper. Returns when both have ended, and
  // throws what either threw.
  void RunBoth(const std::function<void()>& own, const std::function<void()>& other);

 private:
  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::packaged_task<void()> job_;
  std::jthread thread_;  // The first job starts it.
};

}  // namespace skiff::cuda
