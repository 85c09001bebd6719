#include "base/limits.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace skiff {
namespace {

thread_local Limits* in_force = nullptr;

double Megabytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Limits::Limits(size_t bytes, double seconds)
    : bytes_(bytes), seconds_(seconds), used_(std::make_shared<std::atomic<size_t>>()) {
  Check(seconds >= 0, "the time limit is {} seconds", seconds);
}

Limits::Scope::Scope(Limits& limits) : outer_(std::exchange(in_force, &limits)) {
  if (limits.seconds_ > 0) limits.stopwatch_ = {};
}

Limits::Scope::~Scope() { in_force = outer_; }

bool Limits::ResetIfRefused() {
  if (!was_refused_) return false;
  used_ = std::make_shared<std::atomic<size_t>>();
  was_refused_ = false;
  return true;
}

void CheckDeadline() {
  const Limits* limits = in_force;
  if (limits == nullptr || limits->seconds_ == 0) return;
  Check(limits->stopwatch_.Seconds() <= limits->seconds_,
        "the run was stopped at its time limit of {} s", limits->seconds_);
}

bool IsMemoryLimited() { return in_force != nullptr && in_force->bytes_ > 0; }

void CheckRoomFor(size_t bytes) {
  if (!IsMemoryLimited()) return;
  const size_t used = *in_force->used_;
  if (bytes <= in_force->bytes_ - used) return;
  in_force->was_refused_ = true;
  Fail("the run needs at least {:.1f} MB, but its memory limit is {:.1f} MB",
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
