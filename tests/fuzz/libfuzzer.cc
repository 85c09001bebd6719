// The entry points of libFuzzer. SKIFF_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "targets.h"

namespace {

const skiff::fuzz::Target& ChosenTarget() {
  static const char* name = std::getenv("SKIFF_FUZZ_TARGET");
  static const auto& target = skiff::fuzz::FindTarget(name != nullptr ? name : "");
  return target;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Try(ChosenTarget(), {reinterpret_cast<const char*>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  const size_t length = ChosenTarget().trailer_bytes;
  if (length == 0 || size <= length) return LLVMFuzzerMutate(data, size, capacity);
  std::mt19937 random(seed);
  size -= length;
  std::string trailer(data + size, data + size + length);
  if (random() % 3 == 0) {
    size = LLVMFuzzerMutate(data, size, capacity - length);
  } else {
    skiff::fuzz::MutateTrailer(trailer, random);
  }
  return std::copy(trailer.begin(), trailer.end(), data + size) - data;
}

}  // extern "C"
#pragma GCC visibility pop
