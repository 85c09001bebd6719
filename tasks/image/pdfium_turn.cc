#include "image/pdfium_turn.h"

#include <chrono>
#include <future>
#include <limits>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "errors.h"
#include "image/pdfium.h"
#include "run/slots.h"

namespace skiff::tasks {
namespace {

// Times are in seconds.
constexpr double kNever = std::numeric_limits<double>::infinity();

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// That of the work which holds the mutex.
std::atomic<double> current_deadline = kNever;

struct Turn {
  Turn(PdfiumWork work, double max_seconds) : work(std::move(work)), max_seconds(max_seconds) {}

  void Run() {
    const std::scoped_lock lock(PdfiumMutex());
    if (is_abandoned) return;
    current_deadline = deadline = Now() + max_seconds;
    try {
      work(is_abandoned);
    } catch (...) {
      current_deadline = kNever;
      throw;
    }
    current_deadline = kNever;
  }

  void ThrowIfLate() const {
    if (Now() > deadline)
      throw LimitError(fmt::format("the PDF takes longer than the limit of {} s", max_seconds));
    Check(Now() < current_deadline + max_seconds,
          "PDFium is stuck on another page, which has passed its time limit");
  }

  PdfiumWork work;
  double max_seconds;
  std::atomic<double> deadline = kNever;
  std::atomic<bool> is_abandoned = false;
};

}  // namespace

void TakePdfiumTurn(PdfiumWork work, double max_seconds, const ShouldStop& should_stop) {
  const Call call(should_stop);
  const auto turn = std::make_shared<Turn>(std::move(work), max_seconds);
  std::packaged_task<void()> task([turn] { turn->Run(); });
  std::future<void> outcome = task.get_future();
  std::thread thread(std::move(task));
  try {
    while (outcome.wait_for(kPollInterval) != std::future_status::ready) {
      call.ThrowIfStopped();
      turn->ThrowIfLate();
    }
  } catch (...) {
    turn->is_abandoned = true;
    thread.detach();
    throw;
  }
  thread.join();
  outcome.get();
}

void CleanUpInPdfium(const std::function<void()>& cleanup) {
  if (const std::unique_lock lock(PdfiumMutex(), std::try_to_lock); lock) return cleanup();
  const auto wait_and_clean_up = [cleanup] {
    const std::scoped_lock lock(PdfiumMutex());
    cleanup();
  };
  try {
    std::thread(wait_and_clean_up).detach();
  } catch (const std::system_error&) {
    wait_and_clean_up();
  }
}

}  // namespace skiff::tasks
