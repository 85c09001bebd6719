// Lets a caller give up on PDFium. A tiny file can keep it busy for hours, and it offers to pause
// only between a page's outermost objects. So the work has a thread of its own, which the caller
// may leave behind.
#pragma once

#include <atomic>
#include <functional>

#include "skiff/image.h"

namespace skiff::tasks {

// It must own all that it uses, and should end soon once it is abandoned.
using PdfiumWork = std::function<void(const std::atomic<bool>& is_abandoned)>;

// Runs `work` with PdfiumMutex held, and passes on what it throws. Throws a LimitError once it has
// run for `max_seconds`. The wait for other callers' work does not count.
void TakePdfiumTurn(PdfiumWork work, double max_seconds, const ShouldStop& should_stop);

// Runs `cleanup` with PdfiumMutex held: now if that is free, and otherwise later.
void CleanUpInPdfium(const std::function<void()>& cleanup);

}  // namespace skiff::tasks
