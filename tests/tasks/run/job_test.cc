// Checks the order, the bounds and the ending of jobs, with work that only looks at a page's width.
#include "run/job.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <latch>
#include <thread>

#include "skiff/error.h"

namespace skiff::tasks {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

Image Blank(int width) {
  Image image(width, 1);
  std::memset(image.data(), 255, image.tensor().bytes());
  return image;
}

std::vector<Input> Widths(int count) {
  std::vector<Input> inputs;
  for (int width = 1; width <= count; ++width) inputs.emplace_back(Blank(width));
  return inputs;
}

// Returns a TIFF file whose pages are each one grey pixel.
std::string TiffOf(int pages) {
  std::string file("II*\0\10\0\0\0", 8);
  const auto put = [&](uint32_t number, int bytes) {
    for (int i = 0; i < bytes; ++i) file += static_cast<char>(number >> 8 * i);
  };
  for (int page = 1; page <= pages; ++page) {
    put(6, 2);
    for (const auto& [tag, value] :
         {std::pair(256, 1), {257, 1}, {258, 8}, {262, 1}, {273, 1}, {279, 1}}) {
      put(tag | 3 << 16, 4);
      put(1, 4);
      put(value, 4);
    }
    put(page == pages ? 0 : file.size() + 4, 4);
  }
  return file;
}

void Ignore(const Page&) {}
void Unexpected(const Page& page) { ADD_FAILURE() << page.error; }

TEST(Job, ASlowPageHoldsBackTheOthersAndKeepsItsPlace) {
  constexpr int kThreads = 3;
  std::atomic<int> started = 0;
  std::vector<int> delivered;
  const auto work = [&](const Image& image, const ShouldStop&) -> Delivery {
    ++started;
    if (image.width() == 1) {
      while (started < 2 * kThreads) std::this_thread::yield();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      EXPECT_EQ(started, 2 * kThreads);
    }
    return [&](const Page& page) { delivered.push_back(page.image.width()); };
  };
  RunJob(Widths(50), {}, kThreads, work, Unexpected);
  EXPECT_EQ(delivered.size(), 50);
  EXPECT_TRUE(std::ranges::is_sorted(delivered));
}

TEST(Job, OneFileSpreadsOverAllThreads) {
  std::latch together(4);
  std::vector<double> progress;
  const auto work = [&](const Image&, const ShouldStop&) -> Delivery {
    together.arrive_and_wait();
    return [&](const Page& page) { progress.push_back(page.progress); };
  };
  RunJob({Document::FromMemory(TiffOf(4))}, {}, 4, work, Unexpected);
  EXPECT_THAT(progress, ElementsAre(0.25, 0.5, 0.75, 1));
}

TEST(Job, AFailedPageIsReportedInItsPlace) {
  std::vector<std::string> seen;
  const Delivery note = [&](const Page& page) { seen.push_back(page.error); };
  const auto work = [&](const Image& image, const ShouldStop&) {
    if (image.width() == 2) throw Error("too wide");
    return Delivery(note);
  };
  RunJob({Blank(1), Blank(2), Image(), Blank(3)}, {}, 2, work, note);
  EXPECT_THAT(seen, ElementsAre("", "too wide", "the picture is empty", ""));
  RunJob({}, {}, 2, work, Unexpected);
}

TEST(Job, AThrowingDeliveryOrAStopEndsThePagesInFlight) {
  const auto work = [](const Image& image, const ShouldStop& should_stop) -> Delivery {
    while (image.width() > 1 && !should_stop()) std::this_thread::yield();
    return [](const Page&) { throw std::domain_error("full"); };
  };
  EXPECT_THROW(RunJob(Widths(20), {}, 3, work, Unexpected), std::domain_error);
  std::atomic<int> asked = 0;
  EXPECT_THROW(RunJob({Blank(2), Blank(3)}, {.should_stop = [&] { return ++asked > 100; }}, 3, work,
                      Unexpected),
               Error);
  EXPECT_THROW(RunJob({}, {.documents = {.dpi = 0}}, 1, work, Ignore), Error);
}

TEST(Job, WalksFoldersInNaturalOrder) {
  const fs::path root = fs::path(testing::TempDir()) / ("skiff-job-" + std::to_string(getpid()));
  for (const char* folder : {"in/part 2", "in/.cache", "empty"})
    fs::create_directories(root / folder);
  for (const char* name :
       {"p10.png", "P9.png", "p009b.png", "part 2/scan", ".cache/a.png", "._p10.png"}) {
    std::ofstream(root / "in" / name) << Blank(1).ToPng();
  }
  std::ofstream(root / "in/notes.txt") << "BM is not a bitmap, and %PDF-1.4 is not a PDF.";
  std::ofstream(root / "in/a.jpg").flush();
  fs::create_directory_symlink("..", root / "in/part 2/loop");
  ASSERT_EQ(mkfifo((root / "in/pipe.png").c_str(), 0600), 0);

  std::vector<std::string> seen;
  const Delivery note = [&](const Page& page) {
    seen.push_back(fs::path(page.file).lexically_relative(root).string() + ":" +
                   std::to_string(page.input) + std::to_string(page.number) + page.error);
  };
  RunJob(
      {root / "in", root / "empty", root / "gone"}, {}, 2,
      [&](const Image&, const ShouldStop&) { return Delivery(note); }, note);
  fs::remove_all(root);
  EXPECT_THAT(seen, ElementsAre("in/a.jpg:00the file is empty", "in/P9.png:01", "in/p009b.png:01",
                                "in/p10.png:01", "in/part 2/scan:01",
                                "empty:10the folder has no pictures or PDF files",
                                "gone:20cannot read the file (No such file or directory)"));
}

}  // namespace
}  // namespace skiff::tasks
