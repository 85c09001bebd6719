// What the platform layer promises alike on every system.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <system_error>

#include "base/os/clock.h"
#include "base/os/cpu.h"
#include "base/os/file.h"
#include "base/os/library.h"
#include "base/os/memory.h"
#include "base/os/path.h"
#include "base/os/threads.h"

namespace skiff::os {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  Files() { fs::create_directory(folder_); }
  ~Files() override { fs::remove_all(folder_); }

  fs::path At(std::string_view name) const { return folder_ / ToPath(name); }

  fs::path Write(std::string_view name, std::string_view bytes) const {
    File file = File::Create(At(name));
    file.Write(bytes.data(), bytes.size());
    file.Flush();
    file.Close();
    return At(name);
  }

 private:
  fs::path folder_ =
      fs::temp_directory_path() / ToPath("模型-" + std::to_string(std::random_device()()));
};

std::string ReadFrom(const File& file, uint64_t offset) {
  std::array<char, 64> bytes = {};
  return {bytes.data(), file.ReadAt(offset, bytes.data(), bytes.size())};
}

TEST(Paths, AreUtf8AsText) {
  EXPECT_EQ(ToPath("é/模型/😀"), fs::path(u8"é/模型/😀"));
  EXPECT_EQ(ToText(fs::path(u8"é/模型/😀")), "é/模型/😀");
  EXPECT_EQ(ToText(ToPath("")), "");
}

TEST_F(Files, KeepEveryByte) {
  const std::string bytes("a\r\n\n\x1a\0z", 7);
  const File file = File::Open(Write("页.bin", bytes));
  EXPECT_TRUE(file.status().is_regular);
  EXPECT_EQ(file.status().size, 7U);
  EXPECT_EQ(ReadFrom(file, 1), bytes.substr(1));
  EXPECT_EQ(ReadFrom(file, 7), "");
  EXPECT_EQ(ReadFrom(file, uint64_t{1} << 32), "");
  EXPECT_EQ(std::string(file.Map(7).get(), 7), bytes);
}

TEST_F(Files, FailWithThePortableCause) {
  try {
    File::Open(At("absent"));
    FAIL();
  } catch (const std::system_error& error) {
    EXPECT_EQ(error.code().message(), "No such file or directory");
  }
  EXPECT_THROW(File::Create(Write("present", "")), std::system_error);
  EXPECT_FALSE(File::OpenWithoutWaiting(At(".")).status().is_regular);
}

TEST_F(Files, CanBeReplacedWhileOpen) {
  const File old = File::Open(Write("weights", "old"));
  MoveOver(Write("draft", "newer"), At("weights"));
  EXPECT_EQ(ReadFrom(old, 0), "old");
  EXPECT_EQ(ReadFrom(File::Open(At("weights")), 0), "newer");
  EXPECT_FALSE(fs::exists(At("draft")));
}

TEST_F(Files, MayHaveLongPaths) {
  const std::string folder = std::string(200, 'a') + "/" + std::string(200, 'b');
  fs::create_directories(At(folder));
  EXPECT_EQ(ReadFrom(File::Open(Write(folder + "/file", "far")), 0), "far");
}

TEST_F(Files, HaveOneIdentityUnderAllNames) {
  fs::create_hard_link(Write("first", ""), At("link"));
  EXPECT_EQ(IdentityOf(At("first")), IdentityOf(At("link")));
  EXPECT_NE(IdentityOf(At("first")), IdentityOf(Write("second", "")));
  EXPECT_EQ(IdentityOf(At("absent")), std::nullopt);
}

TEST_F(Files, ThatAreNoLibrariesDoNotLoad) {
  EXPECT_THROW(OpenLibrary(Write(LibraryFileName("text"), "text")), std::runtime_error);
  EXPECT_THROW(OpenLibrary(At("absent")), std::runtime_error);
}

TEST(Memory, StartsAsZerosAndCountsOnceTouched) {
  constexpr size_t kBytes = 8 * kHugePage;
  const size_t before = MeasureResidentMemory().now;
  const std::shared_ptr<void> pages = MapPages(kBytes);
  auto* bytes = static_cast<char*>(pages.get());
  EXPECT_EQ(std::count(bytes, bytes + kBytes, 0), static_cast<ptrdiff_t>(kBytes));
  std::fill_n(bytes, kBytes, 1);
  EXPECT_GT(MeasureResidentMemory().peak, before + kBytes / 2);
  DiscardPages(bytes + 1, kBytes - 2);
  EXPECT_EQ(bytes[0] + bytes[kBytes - 1], 2);
}

TEST(Threads, InheritABindingThatEndsWithItsToken) {
  const std::vector<int> all = AllowedCores();
  ASSERT_FALSE(all.empty());
  const std::vector<int> last = {all.back()};
  std::vector<int> inherited;
  {
    const std::shared_ptr<void> binding = BindThread(last);
    StartThread([&] { inherited = AllowedCores(); }).join();
  }
  EXPECT_EQ(inherited, last);
  EXPECT_EQ(AllowedCores(), all);
  EXPECT_EQ(UsableCores().size(), all.size());
}

TEST(Threads, SleepUntilAValueChanges) {
  std::atomic<int> value = 0;
  int seen = 0;
  std::thread sleeper = StartThread([&] {
    SleepWhileEqual(value, 0);
    seen = value;
  });
  value = 7;
  WakeAll(value);
  sleeper.join();
  EXPECT_EQ(seen, 7);
}

TEST(Clocks, CountTheWorkOfOneThread) {
  constexpr double kWork = 0.1;
  const int64_t start = CoarseNanoseconds();
  StartThread([] {
    while (ThreadCpuSeconds() < kWork) continue;
  }).join();
  EXPECT_GT(CoarseNanoseconds(), start);
  double of_new_thread = kWork;
  StartThread([&] { of_new_thread = ThreadCpuSeconds(); }).join();
  EXPECT_LT(of_new_thread, kWork);
}

#if defined(__x86_64__) && defined(__linux__)
TEST(Cpu, HasTheFeaturesThatTheCompilerFinds) {
  const CpuFeatures cpu = DetectCpuFeatures();
  EXPECT_EQ(cpu.is_amd, __builtin_cpu_is("amd") != 0);
  EXPECT_EQ(cpu.sse4, __builtin_cpu_supports("sse4.2") != 0);
  EXPECT_EQ(cpu.avx2, __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(cpu.avx512, __builtin_cpu_supports("avx512bw") != 0);
  EXPECT_EQ(cpu.avx512_vnni, __builtin_cpu_supports("avx512vnni") != 0);
  EXPECT_EQ(cpu.avx512_bf16, __builtin_cpu_supports("avx512bf16") != 0);
}
#endif

}  // namespace
}  // namespace skiff::os
