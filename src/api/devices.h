// From what Options ask for to the devices and cores that this machine has.
#pragma once

#include <memory>
#include <vector>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff {

// Fills in the number of threads and drops the places that are missing. Throws if no device is left
// or one lacks the precision.
Options ResolveOptions(Options options);

// These take resolved options.
bool Uses(const Options& options, Device device);
bool UsesOnlyHost(const Options& options);
// The back ends come in order of preference. The last one takes every node.
std::vector<std::unique_ptr<runtime::Backend>> MakeBackends(const Options& options);

}  // namespace skiff
