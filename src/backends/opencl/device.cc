// Finds OpenCL devices, builds the programs, and enqueues commands.
#include "backends/opencl/device.h"

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120

#include <CL/opencl.hpp>
#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "backends/opencl/kernels/arguments.h"
#include "backends/opencl/program_cache.h"
#include "base/check.h"
#include "base/per_process.h"
#include "opencl_sources.h"
#include "skiff/tensor.h"

namespace skiff::opencl {
namespace {

// The names are in the order of Kernel. Each of the two GEMMs is a program of its own, and the
// other kernels make up the third.
constexpr std::array kKernelNames = {"gemm",    "gemm",       "map",  "depthwise", "sample",
                                     "copy",    "gather",     "pad",  "apply",     "reduce",
                                     "softmax", "layer_norm", "top1", "top_k",     "sample_points"};
constexpr size_t kGeneralProgram = 2;
size_t ProgramOf(Kernel kernel) { return std::min(static_cast<size_t>(kernel), kGeneralProgram); }

template <typename Work>
auto Guarded(Work work) try {
  return work();
} catch (const cl::BuildError& error) {
  const auto logs = error.getBuildLog();
  Fail("the OpenCL driver cannot compile Skiff's kernels: {}", logs.empty() ? "" : logs[0].second);
} catch (const cl::Error& error) {
  Check(error.err() != CL_MEM_OBJECT_ALLOCATION_FAILURE && error.err() != CL_OUT_OF_HOST_MEMORY,
        "the OpenCL device is out of memory");
  Fail("{} failed with the OpenCL error {}", error.what(), error.err());
}

// The C++ bindings throw where there is nothing to list, so this counts with the C API first.
std::vector<cl::Device> ListDevices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> all;
  for (const cl::Platform& platform : platforms) {
    if (clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    std::ranges::copy_if(devices, std::back_inserter(all), [](const cl::Device& device) {
      return device.getInfo<CL_DEVICE_AVAILABLE>() &&
             device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() &&
             device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>() >= kGroupSize;
    });
  }
  std::ranges::stable_partition(all, [](const cl::Device& device) {
    return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
  });
  return all;
}

// Returns a program's text. Nothing in it comes from a model.
std::string SourceOf(size_t program) {
  std::string source = Format("#define HALF {:d}\n", program == ProgramOf(Kernel::kHalfGemm));
  for (int type = 0; type <= static_cast<int>(DType::kBool); ++type)
    source += Format("#define TYPE_{} {}\n", NameOf(static_cast<DType>(type)), type);
  return source + kCommonSource + (program == kGeneralProgram ? kGeneralSource : kGemmSource);
}

}  // namespace

struct Device::State {
  explicit State(const cl::Device& chosen)
      : device(chosen),
        context(chosen),
        units(chosen.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
        most_bytes(std::min<cl_ulong>(chosen.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(), UINT32_MAX)) {
  }

  // The driver's threads are gone in a child, and a call would wait for them for ever.
  void ExpectSameProcess() const {
    Check(ForkCount() == forks,
          "OpenCL cannot be used after a fork: start the process afresh, or load the model in it");
  }

  cl::Program Build(size_t program, const std::string& cache_folder) const {
    std::string options = "-cl-std=CL1.2 -cl-denorms-are-zero -w";
    // A quotient that is one bit off can round to another integer in a quantised model.
    if ((device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
      options += " -cl-fp32-correctly-rounded-divide-sqrt";
    const std::string source = SourceOf(program);
    const ProgramCache cache(
        cache_folder, Format("{}\n{}\n{}\n{}\n{}\n{}", device.getInfo<CL_DEVICE_VENDOR>(),
                             device.getInfo<CL_DEVICE_NAME>(), device.getInfo<CL_DEVICE_VERSION>(),
                             device.getInfo<CL_DRIVER_VERSION>(), options, source));
    if (const auto binary = cache.Read()) {
      if (const auto cached = FromBinary(*binary, options)) return *cached;
    }
    cl::Program compiled(context, source);
    compiled.build(options.c_str());
    cache.Write(compiled.getInfo<CL_PROGRAM_BINARIES>().at(0));
    return compiled;
  }

  std::optional<cl::Program> FromBinary(const ProgramCache::Binary& binary,
                                        const std::string& options) const try {
    cl::Program program(context, {device}, {binary});
    program.build(options.c_str());
    return program;
  } catch (const cl::Error&) {
    return std::nullopt;
  }

  cl::Device device;
  cl::Context context;
  int64_t units;
  size_t most_bytes;
  int forks = ForkCount();
  std::array<std::once_flag, kGeneralProgram + 1> once;
  std::array<cl::Program, kGeneralProgram + 1> programs;
};

Device::Device(int number) {
  const std::vector<cl::Device> devices = ListDevices();
  Check(!devices.empty(), "there is no OpenCL device: install your GPU's OpenCL driver");
  Check(number >= 0 && number < std::ssize(devices), "there is no OpenCL device {}, only {}",
        number, devices.size());
  state_ = std::make_unique<State>(devices[number]);
}

Device& Device::Open(int number) {
  static std::mutex mutex;
  static std::map<int, Device*>& devices = *new std::map<int, Device*>;
  const std::scoped_lock lock(mutex);
  if (!devices.empty()) devices.begin()->second->state_->ExpectSameProcess();
  if (!devices.contains(number))
    devices.emplace(number, Guarded([&] { return new Device(number); }));
  return *devices.at(number);
}

int64_t Device::capacity() const { return state_->units * 2 * kGroupSize; }
size_t Device::most_bytes() const { return state_->most_bytes; }

void Device::Prepare(bool half, const std::string& cache_folder) {
  for (const Kernel kernel : {Kernel::kMap, Kernel::kGemm, Kernel::kHalfGemm}) {
    if (kernel == Kernel::kHalfGemm && !half) continue;
    const size_t program = ProgramOf(kernel);
    std::call_once(state_->once[program], [&] {
      state_->programs[program] = Guarded([&] { return state_->Build(program, cache_folder); });
    });
  }
}

Buffer Device::Allocate(size_t bytes, const void* contents) const {
  Check(bytes <= most_bytes(), "{} bytes are too many for the OpenCL device, whose limit is {}",
        bytes, most_bytes());
  const bool copies = contents != nullptr && bytes > 0;
  return Guarded([&] {
    return std::make_shared<const cl::Buffer>(
        state_->context, copies ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
        std::max<size_t>(bytes, 1), copies ? const_cast<void*>(contents) : nullptr);
  });
}

struct Queue::State {
  void Enqueue(const cl::CommandQueue& target, const Launch& launch, const Memory& memory,
               cl::Event* event) {
    const auto index = static_cast<size_t>(launch.kernel);
    cl::Kernel& kernel = kernels[index];
    if (kernel() == nullptr)
      kernel = cl::Kernel(device.programs[ProgramOf(launch.kernel)], kKernelNames[index]);
    kernel.setArg(0, memory.arena);
    kernel.setArg(1, memory.constants);
    kernel.setArg(2, memory.table);
    kernel.setArg(3, launch.at);
    if (ProgramOf(launch.kernel) != kGeneralProgram) {
      kernel.setArg(4, launch.weights != nullptr ? *launch.weights : memory.arena);
      kernel.setArg(5, cl::Local(launch.local_bytes));
    }
    target.enqueueNDRangeKernel(kernel, cl::NullRange, launch.groups * kGroupSize,
                                size_t{kGroupSize}, nullptr, event);
  }

  const Device::State& device;
  cl::CommandQueue queue;
  cl::CommandQueue timing_queue;  // Time makes it when it is first needed.
  // A kernel holds its arguments, so threads cannot share one.
  std::array<cl::Kernel, kKernelNames.size()> kernels;
};

Queue::Queue(const Device& device) {
  const Device::State& shared = *device.state_;
  shared.ExpectSameProcess();
  state_ = std::make_unique<State>(
      State{shared, Guarded([&] { return cl::CommandQueue(shared.context, shared.device); })});
}

Queue::~Queue() = default;

void Queue::Write(const cl::Buffer& buffer, size_t offset, size_t bytes, const void* from) {
  if (bytes > 0)
    Guarded([&] { state_->queue.enqueueWriteBuffer(buffer, CL_FALSE, offset, bytes, from); });
}

void Queue::Read(const cl::Buffer& buffer, size_t offset, size_t bytes, void* to) {
  if (bytes > 0)
    Guarded([&] { state_->queue.enqueueReadBuffer(buffer, CL_FALSE, offset, bytes, to); });
}

void Queue::Run(std::span<const Launch> launches, const Memory& memory) {
  Guarded([&] {
    for (const Launch& launch : launches) state_->Enqueue(state_->queue, launch, memory, nullptr);
  });
}

double Queue::Time(std::span<const Launch> launches, const Memory& memory) {
  Finish();
  return Guarded([&] {
    cl::CommandQueue& queue = state_->timing_queue;
    if (queue() == nullptr)
      queue = {state_->device.context, state_->device.device, CL_QUEUE_PROFILING_ENABLE};
    cl_ulong nanoseconds = 0;
    for (const Launch& launch : launches) {
      cl::Event event;
      state_->Enqueue(queue, launch, memory, &event);
      event.wait();
      nanoseconds += event.getProfilingInfo<CL_PROFILING_COMMAND_END>() -
                     event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
    }
    return static_cast<double>(nanoseconds) / 1e9;
  });
}

void Queue::Finish() {
  Guarded([&] { state_->queue.finish(); });
}

void Queue::Drain() noexcept { clFinish(state_->queue()); }

}  // namespace skiff::opencl
