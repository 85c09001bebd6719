#include "runtime/random.h"

#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/stopwatch.h"

namespace skiff::runtime {
namespace {

// This is Paddle's generator on a CPU, so an operator with its own seed gives Paddle's numbers.
using Engine = std::mt19937_64;

class Generator final : public Workspace {
 public:
  explicit Generator(std::optional<uint64_t> seed = {}) {
    if (seed) engine_.emplace(*seed);
  }

  Engine& engine() {
    if (!engine_) {
      std::random_device device;
      std::seed_seq seeds{device(), device(), device(), device()};
      engine_.emplace(seeds);
    }
    if (!mark_) mark_ = engine_;
    if (std::exchange(must_rewind_, false)) engine_ = mark_;
    return *engine_;
  }
  void Mark() {
    mark_.reset();
    must_rewind_ = false;
  }
  // This waits for the next draw, or else a run that fails would leave its numbers to the next.
  void Rewind() { must_rewind_ = true; }
  size_t ReleaseMemory() override { return 0; }

 private:
  std::optional<Engine> engine_;
  std::optional<Engine> mark_;  // It is taken at the first draw after Mark.
  bool must_rewind_ = false;
};

// The standard library's distributions are undefined for parameters out of their range.
double DrawWith(ir::Random::Distribution distribution, double first, double last, Engine& engine) {
  using enum ir::Random::Distribution;
  constexpr double kLargest = 1e15;
  if (!(first >= 0 && first <= kLargest)) return std::numeric_limits<double>::quiet_NaN();
  if (first == 0) return 0;
  if (distribution == kGamma) return std::gamma_distribution<>(first)(engine);
  if (distribution == kPoisson)
    return static_cast<double>(std::poisson_distribution<int64_t>(first)(engine));
  if (!(last > 0 && last < 1)) return last >= 1 ? std::trunc(first) : 0;
  return static_cast<double>(
      std::binomial_distribution<int64_t>(static_cast<int64_t>(first), last)(engine));
}

template <typename T>
void Draw(ir::Random::Distribution distribution, std::span<const Tensor* const> parameters,
          Engine& engine, Tensor& result) {
  constexpr int64_t kDrawsBetweenChecks = 1 << 16;
  std::uniform_real_distribution<T> uniform;
  std::normal_distribution<T> normal;
  T* out = result.data<T>();
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    if (i % kDrawsBetweenChecks == 0) CheckDeadline();
    if (parameters.empty()) {
      out[i] = distribution == ir::Random::Distribution::kNormal ? normal(engine) : uniform(engine);
    } else {
      out[i] = static_cast<T>(DrawWith(distribution, parameters.front()->data<T>()[i],
                                       parameters.back()->data<T>()[i], engine));
    }
  }
}

class Sampler final : public Executable {
 public:
  explicit Sampler(const ir::Node& node) : op_(*node.As<ir::Random>()), record_(node, "cpu") {}

  std::unique_ptr<Execution> Start(Workspaces& workspaces) const override {
    return std::make_unique<Sampling>(*this, workspaces.Get<Generator>());
  }
  std::vector<StepInfo> Steps() const override { return {record_.info()}; }

 private:
  class Sampling final : public Execution {
   public:
    Sampling(const Sampler& sampler, Generator& generator)
        : sampler_(sampler), generator_(generator) {}

    void Run(const Request& request) override {
      const Stopwatch stopwatch;
      const ir::Random& op = sampler_.op_;
      Tensor& result = *request.outputs[0];
      result.Reset(op.dtype, request.bindings(op.shape));
      std::optional<Engine> own;
      Engine& engine = op.seed != 0 ? own.emplace(op.seed) : generator_.engine();
      VisitFloat(op.dtype,
                 [&]<typename T>(T) { Draw<T>(op.distribution, request.inputs, engine, result); });
      if (request.profile != nullptr)
        request.profile->push_back(sampler_.record_.Profile(request.bindings, stopwatch.Seconds()));
    }

   private:
    const Sampler& sampler_;
    Generator& generator_;
  };

  ir::Random op_;
  StepRecord record_;
};

}  // namespace

void SeedRandomNumbers(Workspaces& workspaces, std::optional<uint64_t> seed) {
  workspaces.Get<Generator>(seed);
}

void MarkRandomNumbers(Workspaces& workspaces) { workspaces.Get<Generator>().Mark(); }
void RewindRandomNumbers(Workspaces& workspaces) { workspaces.Get<Generator>().Rewind(); }

std::unique_ptr<Executable> CompileRandom(const ir::Node& node) {
  return std::make_unique<Sampler>(node);
}

}  // namespace skiff::runtime
