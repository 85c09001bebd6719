#include "base/limits.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/os/clock.h"

namespace skiff {
namespace {

constexpr int64_t kNanosecondsBetweenPolls = 100'000'000;

thread_local Limits* in_force = nullptr;

double Megabytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Limits::Limits(size_t bytes, double seconds, std::function<bool()> should_stop, Of work)
    : bytes_(bytes),
      seconds_(seconds),
      own_should_stop_(std::move(should_stop)),
      work_(work),
      used_(std::make_shared<std::atomic<size_t>>()) {
  Check(seconds >= 0, "the time limit is {} seconds", seconds);
}

Limits::Scope::Scope(Limits& limits) : outer_(std::exchange(in_force, &limits)) {
  limits.asker_ = limits.own_should_stop_ ? &limits : outer_ != nullptr ? outer_->asker_ : nullptr;
  limits.is_stopped_ = false;
  limits.largest_block_ = 0;
  if (limits.seconds_ > 0) limits.deadline_ = limits.Clock() + limits.seconds_;
  limits.next_poll_ = os::CoarseNanoseconds() + kNanosecondsBetweenPolls;
}

Limits::Scope::~Scope() { in_force = outer_; }

Limits::Pause::Pause() : limits_(in_force) {
  if (limits_ != nullptr && limits_->pauses_++ == 0) start_ = limits_->Clock();
}

Limits::Pause::~Pause() {
  if (limits_ != nullptr && --limits_->pauses_ == 0)
    limits_->deadline_ += limits_->Clock() - start_;
}

double Limits::Clock() const {
  if (work_ == Of::kRun) return stopwatch_.Seconds();
  return os::ThreadCpuSeconds();
}

void Limits::CheckTime() const {
  if (seconds_ > 0 && pauses_ == 0 && Clock() > deadline_)
    Fail("{} was stopped at its time limit of {:g} s", subject(), seconds_);
}

// The next poll is put off only if this one passes, so that a failure repeats at once.
void Limits::Poll() {
  if (asker_ != nullptr && !asker_->is_stopped_) {
    // What the caller's function does is not subject to these limits.
    Limits none(0, 0);
    const Scope scope(none);
    none.asker_ = nullptr;
    asker_->is_stopped_ = asker_->own_should_stop_();
    if (asker_->is_stopped_) asker_->next_poll_ = 0;
  }
  if (asker_ != nullptr && asker_->is_stopped_) Fail("{} was interrupted", subject());
  CheckTime();
  next_poll_ = os::CoarseNanoseconds() + kNanosecondsBetweenPolls;
}

bool Limits::ResetIfRefused() {
  if (!was_refused_) return false;
  used_ = std::make_shared<std::atomic<size_t>>();
  was_refused_ = false;
  return true;
}

void CheckDeadline() {
  Limits* limits = in_force;
  if (limits == nullptr) return;
  // Reading a thread's CPU time takes a system call, so a load's is read only when polling.
  const bool is_load = limits->work_ == Limits::Of::kLoad;
  if (!is_load) limits->CheckTime();
  if ((is_load || limits->asker_ != nullptr) && os::CoarseNanoseconds() >= limits->next_poll_)
    limits->Poll();
}

void NoteBlock(size_t bytes) {
  if (Limits* limits = in_force) limits->largest_block_ = std::max(limits->largest_block_, bytes);
}

bool IsMemoryLimited() { return in_force != nullptr && in_force->bytes_ > 0; }

void CheckRoomFor(size_t bytes) {
  if (!IsMemoryLimited()) return;
  const size_t used = *in_force->used_;
  if (bytes <= in_force->bytes_ - used) return;
  in_force->was_refused_ = true;
  Fail("{} needs at least {:.1f} MB, but its memory limit is {:.1f} MB", in_force->subject(),
       Megabytes(used) + Megabytes(bytes), Megabytes(in_force->bytes_));
}

std::shared_ptr<void> ChargeMemory(size_t bytes) {
  if (!IsMemoryLimited()) return {};
  CheckRoomFor(bytes);
  *in_force->used_ += bytes;
  return {nullptr, [used = in_force->used_, bytes](void*) { *used -= bytes; }};
}

int64_t CountCells(std::span<const int64_t> shape) {
  constexpr int64_t kMaxCells = int64_t{1} << 40;
  int64_t cells = 1;
  for (int64_t extent : shape) {
    if (extent < 0) Fail("the shape {} has a negative extent", ToString(shape));
    if (__builtin_mul_overflow(cells, std::max<int64_t>(extent, 1), &cells) || cells > kMaxCells)
      Fail("the shape {} is too large: the limit is 2^40 elements", ToString(shape));
  }
  return cells;
}

void CheckRoomToVisit(std::span<const int64_t> shape) {
  constexpr int64_t kCellsForEachByte = 16;
  CheckRoomFor(CountCells(shape) / kCellsForEachByte);
}

}  // namespace skiff
