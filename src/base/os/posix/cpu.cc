#include "base/os/cpu.h"

#include <cpuinfo.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace skiff::os {

#ifdef __x86_64__
bool RequestAmx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#else
CpuFeatures DetectCpuFeatures() {
  // The headers of older C libraries lack HWCAP2_I8MM and HWCAP2_BF16.
  constexpr int kI8mmBit = 13;
  constexpr int kBf16Bit = 14;
  return {.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) >> kI8mmBit & 1) != 0,
          .bf16 = (getauxval(AT_HWCAP2) >> kBf16Bit & 1) != 0};
}
#endif

int IdOf(const cpuinfo_processor& processor) { return processor.linux_id; }

}  // namespace skiff::os
