// Keeps the weights of all of a model's CPU kernels, each once however many nodes use it.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <typeindex>
#include <vector>

#include "base/integer.h"
#include "ir/constant_ids.h"
#include "ir/graph.h"

namespace skiff::cpu {

class WeightStore {
 public:
  explicit WeightStore(int threads) : threads_(threads) {}

  // Hands out zeroed memory for packed weights, so that they lie on huge pages in the order in
  // which a run reads them.
  float* Allocate(int64_t floats);

  // Returns the elements of a constant, for packing.
  Tensor Evaluate(const ir::Value* constant);
  // Returns the elements of a constant that is read at run time.
  Tensor Keep(const ir::Value* constant);

  // Returns what `pack` makes of the constant, and calls it only for the first node that asks.
  // `settings` must hold whatever else the result depends on.
  template <typename Pack>
  auto PackOnce(const ir::Value* constant, const Ints& settings, const Pack& pack) {
    std::any& packed = packed_[{ids_.Of(constant), typeid(Pack), settings}];
    if (!packed.has_value()) packed = pack();
    return std::any_cast<decltype(pack())>(packed);
  }

  // Calls `fill`, which writes so many floats of packed weights, on a thread of its own if one is
  // to spare. Loading meanwhile reads the next layer, so `fill` must own all that it refers to.
  void FillSoon(int64_t floats, std::function<void()> fill);
  // Waits for all those calls, and throws what they threw.
  void WaitUntilFilled();

 private:
  int threads_;
  std::vector<std::shared_ptr<void>> blocks_;
  std::span<float> free_;
  int64_t total_ = 0;
  ir::ConstantIds ids_;
  std::map<int, Tensor> kept_;
  std::map<std::tuple<int, std::type_index, Ints>, std::any> packed_;
  // These come last, so that they end before the memory that they write is freed.
  std::list<std::future<void>> fillers_;
};

}  // namespace skiff::cpu
