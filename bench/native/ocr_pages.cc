// Reads files with the task library, for `bench pages`, and prints the figures and then the text.
//
// Usage: ocr_pages DETECTOR RECOGNISER cpu|cuda|opencl fp32|half THREADS REPEATS FILE...
// The first line has the milliseconds a page in one job, those of a page alone, and the peak
// megabytes. Each page's text follows, with a form feed after it.
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "skiff/ocr.h"

namespace {

template <typename Work>
double Milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

std::string ReadAll(const skiff::Ocr& ocr, const std::vector<skiff::Input>& files) {
  std::string text;
  ocr.Read(files, [&](const skiff::Page& page, const skiff::OcrResult& result) {
    if (!page.error.empty()) throw std::runtime_error(page.error);
    text += result.Text() + '\f';
  });
  return text;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::map<std::string, skiff::Device> devices = {{"cpu", skiff::Device::kCpu},
                                                        {"cuda", skiff::Device::kCuda},
                                                        {"opencl", skiff::Device::kOpenCl}};
  const skiff::Precision precision =
      arguments.at(3) == "half" ? skiff::Precision::kHalf : skiff::Precision::kFp32;
  const skiff::Ocr ocr({arguments[0], arguments[1]},
                       {{devices.at(arguments[2]), precision, std::stoi(arguments.at(4))}});
  const int repeats = std::stoi(arguments.at(5));
  std::vector<skiff::Input> job;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (size_t i = 6; i < arguments.size(); ++i)
      job.emplace_back(std::filesystem::path(arguments[i]));
  }

  // A single pass is timed cold, as a short job is. Repeats are for a device's steady state.
  if (repeats > 1) ReadAll(ocr, {job.begin(), job.begin() + std::ssize(job) / 2});
  std::string text;
  const double in_job = Milliseconds([&] { text = ReadAll(ocr, job); }) / std::ssize(job);
  std::vector<double> alone(repeats > 1 ? std::min<size_t>(job.size(), 64) : 0);
  for (size_t i = 0; i < alone.size(); ++i)
    alone[i] = Milliseconds([&] { ReadAll(ocr, {job[i]}); });
  std::ranges::sort(alone);

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << in_job << ' ' << (alone.empty() ? 0 : alone[alone.size() / 2]) << ' '
            << usage.ru_maxrss / 1024 << '\n'
            << text;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
