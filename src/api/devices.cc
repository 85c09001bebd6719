#include "api/devices.h"

#include <algorithm>
#include <optional>
#include <string>

#include "backends/cpu/backend.h"
#include "base/affinity.h"
#include "base/check.h"
#include "runtime/device_module.h"
#include "runtime/reference_backend.h"

namespace skiff {
namespace {

bool IsHost(Device device) { return device == Device::kCpu || device == Device::kReference; }

std::optional<std::string> WhyMissing(Device device, int number) try {
  if (!IsHost(device)) runtime::LoadModule(device).Open(number);
  return std::nullopt;
} catch (const Error& error) {
  return error.what();
}

// Keeps the places that can get a step. Those are present, name each device once, and do not follow
// the host, which takes everything.
std::vector<Place> PlacesInEffect(std::vector<Place> listed, int number) {
  std::ranges::stable_partition(
      listed, [](Device device) { return device == Device::kNpu; }, &Place::device);
  std::vector<Place> present;
  std::vector<Device> tried;
  std::string reasons;
  for (const Place& place : listed) {
    if (std::ranges::count(tried, place.device) > 0) continue;
    tried.push_back(place.device);
    if (const auto reason = WhyMissing(place.device, number)) {
      reasons += (reasons.empty() ? "" : "; ") + *reason;
    } else {
      present.push_back(place);
      if (IsHost(place.device)) break;
    }
  }
  Check(!present.empty(), "none of the listed devices is present: {}", reasons);
  return present;
}

std::vector<Place> PlacesOf(const Options& options) {
  if (!options.places.empty()) return options.places;
  return {{options.device, options.precision}};
}

}  // namespace

bool HasDevice(Device device) { return !WhyMissing(device, 0); }

Options ResolveOptions(Options options) {
  if (!options.places.empty()) {
    options.places = PlacesInEffect(options.places, options.gpu);
    options.device = options.places.front().device;
    options.precision = options.places.front().precision;
  } else if (!IsHost(options.device)) {
    runtime::LoadModule(options.device).Open(options.gpu);
  }
  const Place last = PlacesOf(options).back();
  Check(last.precision == Precision::kFp32 || last.device != Device::kReference,
        "the reference device has no half precision");
  Check(options.threads >= 0, "the number of threads is {}", options.threads);
  const int available = AvailableThreads();
  options.threads = options.threads == 0 ? available : std::min(options.threads, available);
  if (const std::vector<int> cores = ChooseCores(options.cores, options.threads); !cores.empty())
    options.threads = std::min(options.threads, static_cast<int>(cores.size()));
  return options;
}

bool Uses(const Options& options, Device device) {
  return std::ranges::count(PlacesOf(options), device, &Place::device) > 0;
}

bool UsesOnlyHost(const Options& options) {
  return std::ranges::all_of(PlacesOf(options), IsHost, &Place::device);
}

std::vector<std::unique_ptr<runtime::Backend>> MakeBackends(const Options& options) {
  std::vector<Place> places = PlacesOf(options);
  if (!IsHost(places.back().device)) places.push_back({Device::kCpu, options.precision});
  std::vector<std::unique_ptr<runtime::Backend>> backends;
  for (const auto [device, precision] : places) {
    Options own = options;
    // Only the CPU has kernels for bf16.
    own.precision = precision == Precision::kBf16 ? Precision::kHalf : precision;
    backends.push_back(device == Device::kCpu ? cpu::MakeBackend(own.threads, precision)
                       : device == Device::kReference
                           ? runtime::MakeReferenceBackend()
                           : runtime::LoadModule(device).MakeBackend(own));
  }
  return backends;
}

}  // namespace skiff
