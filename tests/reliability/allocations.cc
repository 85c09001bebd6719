// Counts a model's calls of operator new, or makes them fail. Unknown extents of inputs are EXTENT.
// Usage: allocations count MODEL EXTENT    prints the calls and bytes of loading, and of a first
// run
//        allocations fail MODEL EXTENT     prints how many failures were reported and survived
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "skiff/skiff.h"

namespace {

std::atomic<int64_t> calls;
std::atomic<int64_t> bytes;
std::atomic<int64_t> failing_call = -1;

// GCC 12's std::filesystem crashes if it cannot allocate.
bool IsInStandardLibrary(const void* code) {
  Dl_info place{};
  return dladdr(code, &place) != 0 && std::strstr(place.dli_fname, "libstdc++") != nullptr;
}

std::vector<skiff::Tensor> Request(const skiff::Model& model, int64_t extent) {
  std::vector<skiff::Tensor> inputs;
  for (skiff::TensorInfo input : model.inputs()) {
    std::ranges::replace(input.shape, -1, extent);
    skiff::Tensor& tensor = inputs.emplace_back(input.dtype, input.shape);
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = static_cast<float>(i % 5);
  }
  return inputs;
}

void Count(const std::string& path, int64_t extent) {
  const auto report = [] { std::cout << calls.exchange(0) << ' ' << bytes.exchange(0) << '\n'; };
  const skiff::Model model = skiff::Model::Load(path, {.threads = 1});
  report();
  skiff::Session(model).Run(Request(model, extent));
  report();
}

// Runs `work` again and again, with a later allocation failing each time, and `check` after it.
template <typename Work, typename Check>
int FailInTurn(Work work, Check check) {
  constexpr int64_t kMostTurns = 400;
  const int64_t before = calls;
  work();
  const int64_t total = calls - before;
  check();
  int reported = 0;
  for (int64_t call = 0; call < total; call += 1 + total / kMostTurns) {
    failing_call = calls + call;
    try {
      work();
    } catch (const skiff::Error& error) {
      if (std::strstr(error.what(), "out of memory") == nullptr) throw;
      ++reported;
    }
    failing_call = -1;
    check();
  }
  return reported;
}

void Fail(const std::filesystem::path& path, int64_t extent) {
  skiff::Model model = skiff::Model::Load(path);
  const std::vector<skiff::Tensor> request = Request(model, extent);
  const std::vector<skiff::Tensor> other = Request(model, extent + 1);
  const skiff::Tensor expected = skiff::Session(model).Run(request)[0];
  std::optional<skiff::Session> session(model);
  const auto expect_answer = [&] {
    const skiff::Tensor& actual = session->Run(request)[0];
    if (actual.shape() != expected.shape() ||
        std::memcmp(actual.raw(), expected.raw(), actual.bytes()) != 0)
      throw std::logic_error("the answer has changed");
  };
  const auto start_again = [&] {
    session.emplace(model);
    expect_answer();
  };
  std::cout << FailInTurn([&] { model = skiff::Model::Load(path); }, start_again) << ' '
            << FailInTurn([&] { session.emplace(model); }, start_again) << ' '
            << FailInTurn([&] { session->Run(other); }, expect_answer) << '\n';
}

}  // namespace

#pragma GCC visibility push(default)
void* operator new(size_t size) {
  bytes += static_cast<int64_t>(size);
  void* block = calls++ == failing_call && !IsInStandardLibrary(__builtin_return_address(0))
                    ? nullptr
                    : std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t) noexcept { std::free(block); }
#pragma GCC visibility pop

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  if (std::string(argv[1]) == "count") {
    Count(argv[2], std::stoi(argv[3]));
  } else {
    Fail(argv[2], std::stoi(argv[3]));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
