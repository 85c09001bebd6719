#include "needs.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>

#include "skiff/skiff.h"

namespace skiff::needs {
namespace {

using Reason = std::optional<std::string>;
// Returns why something is missing, or nothing if it is there.
using Probe = std::function<Reason()>;

// A back end may be unusable only because it was not built, or with one of the errors in
// `absences`, which say that the machine has no such device. Any other error is a fault.
Probe ForDevice(Device device, bool is_built, const std::vector<std::string>& absences) {
  return [=]() -> Reason {
    if (!is_built) return "this build lacks the back end";
    if (HasDevice(device)) return {};
    try {
      Model::Load(SKIFF_SOURCE "/tests/models/lookup", {.device = device});
    } catch (const Error& error) {
      std::string message = error.what();
      const auto is_said = [&](const std::string& text) {
        return message.find(text) != std::string::npos;
      };
      if (std::ranges::any_of(absences, is_said)) return message;
      throw std::runtime_error("a back end was built, but is broken: " + message);
    }
    throw std::runtime_error("HasDevice denies a device that loads a model");
  };
}

Probe ForFolder(const char* variable) {
  return [=]() -> Reason {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && std::filesystem::is_directory(folder)) return {};
    return std::string(variable) + " names no folder";
  };
}

Reason ProbeZoo() {
  if (!std::filesystem::is_directory(SKIFF_SOURCE "/../shared/zoo")) return "../shared is missing";
  return ForFolder("SKIFF_ZOO")();
}

Probe ForCpu(bool has) {
  return [=] { return has ? Reason() : "this CPU lacks the instructions"; };
}

// The CPU is asked directly, so that a fault in the engine's own detection cannot cause a skip.
#ifdef __x86_64__
#define SKIFF_X86_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#define SKIFF_ARM_HAS(word, feature) false
#else
#define SKIFF_X86_HAS(feature) false
#define SKIFF_ARM_HAS(word, feature) ((getauxval(word) & (feature)) != 0)
#endif

const Probe& ProbeOf(std::string_view need) {
  static const std::map<std::string_view, Probe> probes = {
      {"cuda", ForDevice(Device::kCuda, SKIFF_BUILT_CUDA != 0,
                         {"no NVIDIA driver", "the NVIDIA driver is for CUDA",
                          "no CUDA-capable device", "has compute capability"})},
      {"opencl",
       ForDevice(Device::kOpenCl, SKIFF_BUILT_OPENCL != 0, {"there is no OpenCL device"})},
      {"npu", ForDevice(Device::kNpu, SKIFF_BUILT_NPU != 0, {"there is no NPU"})},
      {"zoo", ProbeZoo},
      {"paddle", ForFolder("SKIFF_PADDLE")},
      {"clients", ForFolder("SKIFF_CLIENTS")},
      {"baseline", ForCpu(SKIFF_X86_HAS("sse2"))},
      {"sse4", ForCpu(SKIFF_X86_HAS("sse4.2"))},
      {"avx2", ForCpu(SKIFF_X86_HAS("avx2"))},
      {"avx2-vnni", ForCpu(SKIFF_X86_HAS("avxvnni"))},
      {"avx512", ForCpu(SKIFF_X86_HAS("avx512bw"))},
      {"amx-emulated", ForCpu(SKIFF_X86_HAS("avx512bf16"))},
      {"amx", ForCpu(SKIFF_X86_HAS("amx-bf16"))},
      {"neon", ForCpu(SKIFF_ARM_HAS(AT_HWCAP, HWCAP_ASIMD))},
      {"neon-dot", ForCpu(SKIFF_ARM_HAS(AT_HWCAP, HWCAP_ASIMDDP))},
      {"neon-i8mm", ForCpu(SKIFF_ARM_HAS(AT_HWCAP2, HWCAP2_I8MM))},
      {"int8", ForCpu(SKIFF_X86_HAS("avx2") || SKIFF_ARM_HAS(AT_HWCAP, HWCAP_ASIMDDP))}};
  if (probes.contains(need)) return probes.at(need);
  std::string message = "'" + std::string(need) + "' is unknown; tests and SKIFF_REQUIRE can name";
  for (const auto& probe : probes) message.append(" ").append(probe.first);
  throw std::invalid_argument(message);
}

}  // namespace

std::vector<std::string> Required() {
  const char* variable = std::getenv("SKIFF_REQUIRE");
  std::istringstream list(variable != nullptr ? variable : "");
  std::vector<std::string> words;
  for (std::string word; std::getline(list, word, ',');) {
    if (word.empty()) continue;
    ProbeOf(word);
    words.push_back(word);
  }
  return words;
}

void CheckMaySkip(std::string_view need, const std::string& reason) {
  ProbeOf(need);
  if (std::ranges::count(Required(), need) > 0)
    throw std::runtime_error("SKIFF_REQUIRE names " + std::string(need) + ", but " + reason);
}

std::optional<std::string> ReasonToSkip(std::string_view need) {
  const Reason reason = ProbeOf(need)();
  if (!reason) return {};
  CheckMaySkip(need, *reason);
  return "needs " + std::string(need) + ": " + *reason;
}

}  // namespace skiff::needs
