// Hands one job at a time to the helper thread.
#include "backends/cuda/helper_thread.h"

#include <chrono>
#include <utility>

namespace skiff::cuda {

void HelperThread::RunBoth(const std::function<void()>& own, const std::function<void()>& other) {
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&HelperThread::Serve, this));
  std::packaged_task<void()> job(other);
  std::future<void> done = job.get_future();
  {
    const std::scoped_lock lock(mutex_);
    job_ = std::move(job);
  }
  has_job_.notify_one();
  try {
    own();
  } catch (...) {
    done.wait();
    throw;
  }
  // The helper is nearly done by now, so spinning is quicker than sleeping and being woken.
  while (done.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    std::this_thread::yield();
  done.get();
}

void HelperThread::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_job_.wait(lock, stop, [&] { return job_.valid(); })) std::exchange(job_, {})();
}

}  // namespace skiff::cuda
