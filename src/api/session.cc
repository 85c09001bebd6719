#include "skiff/session.h"

#include <atomic>
#include <utility>

#include "api/model_impl.h"
#include "api/out_of_memory.h"
#include "api/thrifty_runner.h"
#include "base/check.h"
#include "base/limits.h"
#include "base/per_process.h"

namespace skiff {
namespace {

// Turns a second thread inside a session into an error. The mark differs in a forked child, which
// has none of its parent's other threads.
class ExclusiveUse {
 public:
  explicit ExclusiveUse(std::atomic<int>& user) : user_(user) {
    const int mark = ForkCount() + 1;
    Check(user.exchange(mark, std::memory_order_acquire) != mark,
          "two threads are using one session or predictor: give each thread its own");
  }
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { user_.store(0, std::memory_order_release); }

 private:
  std::atomic<int>& user_;
};

void CheckInput(const TensorInfo& declared, const Tensor& input) {
  Check(input.defined(), "the input '{}' is not set", declared.name);
  if (input.dtype() != declared.dtype) {
    Fail("the input '{}' is {}, but the model takes {}", declared.name, NameOf(input.dtype()),
         NameOf(declared.dtype));
  }
  if (input.shape().size() != declared.shape.size()) {
    Fail("the input '{}' has the shape {}, but the model takes {}", declared.name,
         ToString(input.shape()), ToString(declared.shape));
  }
}

}  // namespace

struct Session::Impl {
  Impl(Model loaded, const SessionOptions& options)
      : model(std::move(loaded)),
        limits(options.memory_limit, options.time_limit, options.should_stop),
        runner([this, options] {
          return std::make_unique<ThriftyRunner>(model.impl_->program, options);
        }) {
    ResetBuffers();
  }

  void ResetBuffers() { buffers = model.impl_->program.signature().buffers; }

  const std::vector<Tensor>& Run(const std::vector<Tensor>& inputs,
                                 std::vector<StepProfile>* profile) {
    const ExclusiveUse use(busy);
    const std::vector<TensorInfo>& declared = model.inputs();
    Check(inputs.size() == declared.size(), "the model takes {} inputs, not {}", declared.size(),
          inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) CheckInput(declared[i], inputs[i]);
    try {
      return *ReportingOutOfMemory([&] { return &RunWithinLimits(inputs, profile); });
    } catch (const Error& error) {
      std::string shapes;
      for (size_t i = 0; i < inputs.size(); ++i) {
        shapes += Format("{}'{}' is {}, declared {}", i == 0 ? "" : "; ", declared[i].name,
                         ToString(inputs[i].shape()), ToString(declared[i].shape));
      }
      Fail("{} ({})", error.what(), shapes);
    }
  }

  // What earlier requests left behind must not decide whether this one fits.
  const std::vector<Tensor>& RunWithinLimits(const std::vector<Tensor>& inputs,
                                             std::vector<StepProfile>* profile) {
    const Limits::Scope scope(limits);
    while (true) {
      const bool may_hold_memory = std::exchange(has_run, true);
      try {
        return runner->Run(inputs, buffers, profile, limits);
      } catch (const Error&) {
        if (!limits.ResetIfRefused()) throw;
        runner->ReleaseMemory();
        has_run = false;
        if (!may_hold_memory) throw;
        if (profile != nullptr) profile->clear();
      }
    }
  }

  Model model;
  Limits limits;
  bool has_run = false;  // Whether it has run since its memory was last freed.
  PerProcess<ThriftyRunner> runner;
  std::vector<Tensor> buffers;
  std::atomic<int> busy = 0;
};

Session::Session(Model model, const SessionOptions& options)
    : impl_(
          ReportingOutOfMemory([&] { return std::make_unique<Impl>(std::move(model), options); })) {
}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Model& Session::model() const { return impl_->model; }

const std::vector<Tensor>& Session::Run(const std::vector<Tensor>& inputs) {
  return impl_->Run(inputs, nullptr);
}

std::vector<StepProfile> Session::Profile(const std::vector<Tensor>& inputs) {
  std::vector<StepProfile> profile;
  impl_->Run(inputs, &profile);
  return profile;
}

bool Session::keeps_rows_apart() const { return impl_->runner->keeps_rows_apart(); }
void* Session::stream() const { return impl_->runner->stream(); }
double Session::device_seconds() const { return impl_->runner->device_seconds(); }

void Session::ResetBuffers() {
  const ExclusiveUse use(impl_->busy);
  impl_->ResetBuffers();
}

size_t Session::ReleaseMemory() {
  const ExclusiveUse use(impl_->busy);
  return impl_->runner->ReleaseMemory();
}

}  // namespace skiff
