// What std::thread lacks: the cores that a thread may use, and hooks around fork().
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <thread>
#include <vector>

namespace skiff::os {

// Returns the ids of the cores that the calling thread may use, or none if the system does not say.
std::vector<int> AllowedCores();

// Returns the id of the core that runs the calling thread, or -1.
int CurrentCore();

// Keeps the calling thread on these cores while the result lives, unless the system refuses.
std::shared_ptr<void> BindThread(std::span<const int> ids);

// Starts a thread that may use the cores that the calling one may. On Windows a plain std::thread
// forgets its creator's binding, and before Windows 11 it stays within one group of 64 cores.
std::thread StartThread(std::function<void()> work);

// These do what std::atomic's wait and notify_all do, which libc++ does on Windows by polling.
void SleepWhileEqual(std::atomic<int>& value, int old);
void WakeAll(std::atomic<int>& value);

// Registers functions to run around each fork(), if the system has that. Any of them may be null.
void OnFork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace skiff::os
