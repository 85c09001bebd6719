// The `skiff bench` command, which measures a model's latency and memory, and profiles its steps.
#include <algorithm>
#include <chrono>
#include <numeric>
#include <optional>

#include "arguments.h"
#include "base/os/memory.h"
#include "console.h"
#include "inputs.h"

namespace skiff::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMinRuns = 5;
constexpr size_t kMaxProfiledRuns = 200;

struct Figures {
  double ms = 0;
  double device_ms = 0;  // On a GPU, this is the time of its kernels alone.
  double first_result_ms = 0;
  double added_mb = 0;
  size_t runs = 0;
  int threads = 0;
  std::vector<StepProfile> steps;
};

template <typename Action>
double Milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double Megabytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

double Mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / values.size();
}

// These are the times of each run, in milliseconds.
struct Times {
  std::vector<double> whole;
  std::vector<double> device;

  void Add(Session& session, const std::vector<Tensor>& inputs) {
    whole.push_back(Milliseconds([&] { session.Run(inputs); }));
    device.push_back(session.device_seconds() * 1e3);
  }
  size_t size() const { return whole.size(); }
};

Times TimeRepeats(Session& session, const std::vector<Tensor>& inputs, double seconds) {
  Progress progress("timing");
  Times times;
  for (double total = 0; times.size() < kMinRuns || total < seconds * 1e3;
       total += times.whole.back()) {
    progress.Update(std::min(total / (seconds * 1e3), 1.0 * times.size() / kMinRuns), 1);
    times.Add(session, inputs);
  }
  return times;
}

Times TimeStream(Session& session, const std::vector<fs::path>& requests) {
  Progress progress("timing");
  Times times;
  for (const fs::path& request : requests) {
    progress.Update(times.size(), requests.size());
    times.Add(session, GatherInputs(session.model(), {}, request));
  }
  return times;
}

// Returns the plan's steps, each with its median time.
std::vector<StepProfile> ProfileSteps(Session& session, const std::vector<Tensor>& inputs,
                                      size_t runs) {
  Progress progress("profiling");
  std::vector<StepProfile> steps;
  std::vector<std::vector<double>> times;
  for (size_t run = 0; run < runs; ++run) {
    progress.Update(run, runs);
    steps = session.Profile(inputs);
    times.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].seconds);
  }
  for (size_t i = 0; i < steps.size(); ++i) steps[i].seconds = Median(times[i]);
  return steps;
}

std::vector<Tensor> FirstInputs(const Model& model, const Arguments& arguments,
                                const std::vector<fs::path>& stream) {
  if (!arguments.input_folders.empty()) {
    return GatherInputs(model, arguments, arguments.input_folders.front());
  }
  if (!arguments.input_files.empty() || !arguments.shapes.empty()) {
    return GatherInputs(model, arguments, {});
  }
  return stream.empty() ? DeclaredInputs(model) : GatherInputs(model, {}, stream.front());
}

Figures Measure(const Arguments& arguments) {
  const auto stream =
      arguments.stream.empty() ? std::vector<fs::path>() : RequestsOf(arguments.stream);
  Figures figures;
  // Every CUDA program pays once for starting the driver, so that is done before the measuring.
  if (arguments.options.device == Device::kCuda)
    Tensor(DType::kBool, {1}).ToGpu(arguments.options.gpu);
  const double before_loading = Megabytes(os::MeasureResidentMemory().now);
  std::optional<Session> session;
  figures.first_result_ms =
      Milliseconds([&] { session.emplace(arguments.LoadModel(), arguments.session); });
  const double peak_of_loading = Megabytes(os::MeasureResidentMemory().peak);

  // Only the model knows its inputs' names, so the inputs are read after loading. They count
  // towards neither the time nor the memory.
  const std::vector<Tensor> inputs = FirstInputs(session->model(), arguments, stream);
  double input_mb = 0;
  for (const Tensor& input : inputs) input_mb += input.bytes() / 1048576.0;
  figures.first_result_ms += Milliseconds([&] { session->Run(inputs); });

  const Times times = stream.empty() ? TimeRepeats(*session, inputs, arguments.seconds)
                                     : TimeStream(*session, stream);
  figures.added_mb =
      std::max(peak_of_loading, Megabytes(os::MeasureResidentMemory().peak) - input_mb) -
      before_loading;
  figures.runs = times.size();
  figures.ms = stream.empty() ? Median(times.whole) : Mean(times.whole);
  figures.device_ms = stream.empty() ? Median(times.device) : Mean(times.device);
  figures.threads = session->model().options().threads;
  if (arguments.profile) {
    figures.steps = ProfileSteps(*session, inputs, std::min(times.size(), kMaxProfiledRuns));
  }
  return figures;
}

double BillionsPerSecond(double count, double seconds) {
  return seconds > 0 ? count / seconds / 1e9 : 0;
}

// Steps carry names from the model's file, which may hold any bytes.
std::string JsonString(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    quoted += plain ? std::string(1, byte) : fmt::format("\\u{:04x}", byte);
  }
  return quoted + '"';
}

void PrintJson(const Figures& figures) {
  fmt::print(R"({{"ms": {:.6g}, "first_result_ms": {:.3f}, "added_mb": {:.1f}, "runs": {}, )"
             R"("threads": {})",
             figures.ms, figures.first_result_ms, figures.added_mb, figures.runs, figures.threads);
  if (figures.device_ms > 0) fmt::print(R"(, "device_ms": {:.6g})", figures.device_ms);
  std::vector<std::string> steps;
  steps.reserve(figures.steps.size());
  for (const auto& [step, seconds, flops, bytes] : figures.steps) {
    steps.push_back(fmt::format(R"({{"device": {}, "kernel": {}, "shape": {}, "origin": {}, )"
                                R"("ms": {:.6g}, "gflop_per_s": {:.4g}, "gb_per_s": {:.4g}}})",
                                JsonString(step.device), JsonString(step.kernel),
                                JsonString(step.shape), JsonString(step.origin), seconds * 1e3,
                                BillionsPerSecond(flops, seconds),
                                BillionsPerSecond(bytes, seconds)));
  }
  if (!steps.empty()) fmt::print(R"(, "steps": [{}])", fmt::join(steps, ", "));
  fmt::print("}}\n");
}

void PrintProfile(const std::vector<StepProfile>& steps) {
  StepProfile total{.step = {.kernel = "all steps"}};
  for (const StepProfile& step : steps) {
    total.seconds += step.seconds;
    total.flops += step.flops;
    total.bytes += step.bytes;
  }
  Rows rows = {{"step", "ms", "share", "GFLOP/s", "GB/s", "device", "kernel", "result", "from"}};
  const auto add_row = [&](const std::string& number, const StepProfile& profile) {
    const auto& [step, seconds, flops, bytes] = profile;
    rows.push_back({number, fmt::format("{:.3f}", seconds * 1e3),
                    fmt::format("{:.1f}%", 100 * seconds / total.seconds),
                    fmt::format("{:.1f}", BillionsPerSecond(flops, seconds)),
                    fmt::format("{:.1f}", BillionsPerSecond(bytes, seconds)), step.device,
                    step.kernel, step.shape, step.origin});
  };
  for (size_t i = 0; i < steps.size(); ++i) add_row(std::to_string(i), steps[i]);
  add_row("", total);
  PrintTable(">>>>><<<<", rows);
}

}  // namespace

void Bench(const Arguments& arguments) {
  if (arguments.input_folders.size() > 1)
    Refuse("bench takes one --inputs; for more, use --stream");
  const Figures figures = Measure(arguments);
  if (arguments.json) return PrintJson(figures);
  if (!figures.steps.empty()) PrintProfile(figures.steps);
  fmt::print("{:.3f} ms, the {} of {} runs on {} thread{}\n", figures.ms,
             arguments.stream.empty() ? "median" : "mean", figures.runs, figures.threads,
             figures.threads == 1 ? "" : "s");
  if (figures.device_ms > 0)
    fmt::print("{:.3f} ms of it in the GPU's kernels\n", figures.device_ms);
  fmt::print("{:.1f} ms to the first result, {:.1f} MB of memory added\n", figures.first_result_ms,
             figures.added_mb);
}

}  // namespace skiff::cli
