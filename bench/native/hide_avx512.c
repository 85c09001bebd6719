// Hides AVX-512 from the libraries that a process loads once it runs. ONEDNN_MAX_CPU_ISA is not
// enough for OpenVINO, some of whose matrix products choose their instructions themselves. It needs
// cpuid_fault in /proc/cpuinfo, and a program that leaves SIGSEGV alone, which Paddle does not.
// Usage: LD_PRELOAD=build/lib/libhide_avx512.so python -m bench cpu --peers onnxruntime openvino
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long AllowCpuid(int allow) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allow); }

static void EmulateCpuid(int number, siginfo_t* cause, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const void* instruction = (const void*)registers[REG_RIP];  // NOLINT(performance-no-int-to-ptr)
  if (cause->si_code != SI_KERNEL || memcmp(instruction, "\x0f\xa2", 2) != 0) {
    signal(number, SIG_DFL);  // A real fault, which now comes again.
    return;
  }
  const unsigned leaf = registers[REG_RAX];
  const unsigned subleaf = registers[REG_RCX];
  unsigned r[4] = {0};
  AllowCpuid(1);
  __cpuid_count(leaf, subleaf, r[0], r[1], r[2], r[3]);
  AllowCpuid(0);
  if (leaf == 7 && subleaf == 0)
    r[1] &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
  registers[REG_RAX] = r[0];
  registers[REG_RBX] = r[1];
  registers[REG_RCX] = r[2];
  registers[REG_RDX] = r[3];
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void Start(void) {
  const struct sigaction action = {.sa_sigaction = EmulateCpuid, .sa_flags = SA_SIGINFO};
  if (sigaction(SIGSEGV, &action, NULL) == 0 && AllowCpuid(0) == 0) return;
  perror("cannot intercept cpuid");
  _Exit(1);
}
