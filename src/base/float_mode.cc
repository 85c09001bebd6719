#include "base/float_mode.h"

namespace skiff {
namespace {

#ifdef __x86_64__
// Round to nearest, trap on nothing, flush to zero, and denormals are zero.
constexpr uint64_t kFlushingMode = 0x9fc0;
uint64_t FloatMode() { return __builtin_ia32_stmxcsr(); }
void SetFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
constexpr uint64_t kFlushingMode = 1 << 24;
uint64_t FloatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

}  // namespace

FlushDenormals::FlushDenormals() : saved_(FloatMode()) { SetFloatMode(kFlushingMode); }
FlushDenormals::~FlushDenormals() { SetFloatMode(saved_); }

}  // namespace skiff
