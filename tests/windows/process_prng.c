/* Stands in for bcryptprimitives.dll, which Wine 8 lacks and the server's packages in Rust import.
 */
#include <stddef.h>

/* This is RtlGenRandom, by the name under which advapi32.dll exports it. */
unsigned char SystemFunction036(void* bytes, unsigned long count);

__declspec(dllexport) int ProcessPrng(void* bytes, size_t count) {
  return SystemFunction036(bytes, count);
}
