// Works through the pages of many inputs on several threads, and delivers the results in order.
#pragma once

#include <functional>
#include <vector>

#include "skiff/pages.h"

namespace skiff::tasks {

// What is left to do for a page on the caller's thread.
using Delivery = std::function<void(const Page&)>;

// Decodes up to `concurrency` pages at once, and calls `work` on each from the thread that decoded
// it. What `work` returns is called in the pages' order, on the caller's thread. If decoding or
// `work` throws, `failed` is called in its place, with Page::error set. If a delivery throws, or
// the job is stopped, the pages in flight are stopped and the exception is passed on.
void RunJob(const std::vector<Input>& inputs, const JobOptions& options, int concurrency,
            const std::function<Delivery(const Image&, const ShouldStop&)>& work,
            const Delivery& failed);

}  // namespace skiff::tasks
