// Tells the caller how far the work has come, and lets it stop the work.
#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "base/check.h"
#include "skiff/quantize.h"

namespace skiff::quantize {

class Reporter {
 public:
  Reporter(OnProgress on_progress, const Options& options)
      : on_progress_(std::move(on_progress)), should_stop_(options.should_stop) {}

  void operator()(std::string_view stage, size_t done, size_t total) const {
    Check(!should_stop_ || !should_stop_(), "the work was stopped");
    if (on_progress_) on_progress_(stage, static_cast<double>(done) / static_cast<double>(total));
  }

 private:
  OnProgress on_progress_;
  std::function<bool()> should_stop_;
};

}  // namespace skiff::quantize
