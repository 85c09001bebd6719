// Puts each small elementwise operation into the earliest launch that can take it.
#include "backends/gpu/fusion.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "backends/gpu/excite.h"
#include "backends/gpu/routines.h"
#include "backends/gpu/storage_types.h"

namespace skiff::gpu {
namespace {

using runtime::Operation;
using runtime::View;

// Interpreting a routine on more elements than this takes longer than the launches that it saves.
constexpr int64_t kMostElements = 1 << 16;
// Each operation leaves one value, and the one in progress has up to three more.
constexpr int kMostOperations = Routine::kMostRegisters - 3;

class Fuser {
 public:
  explicit Fuser(const runtime::Layout& layout)
      : layout_(layout), writers_(layout.storages.size()) {
    for (const Operation& operation : layout.operations) Place(operation);
  }

  std::vector<Bundle> Finish() const {
    const std::vector<bool> is_stored = FindStoredResults();
    std::vector<Bundle> bundles;
    for (const std::vector<int>& members : slots_) {
      const Operation& last = layout_.operations[members.back()];
      if (members.size() == 1) {
        bundles.push_back({last, {}, members});
        continue;
      }
      Bundle bundle = {{last.node}, {}, members};
      std::map<int, std::vector<int>> by_routine;
      for (const int member : members) by_routine[RoutineOf(member)].push_back(member);
      for (const auto& entry : by_routine) {
        Routine routine = Translate(layout_, entry.second, is_stored, bundle.operation);
        if (!routine.instructions.empty()) bundle.routines.push_back(std::move(routine));
      }
      if (!bundle.routines.empty()) bundles.push_back(std::move(bundle));
    }
    return bundles;
  }

 private:
  // An earlier operation that writes what a later one reads.
  struct Dependence {
    int writer;
    bool is_elementwise;  // The reader needs only the element that its own thread computed.
  };
  struct Placed {
    int slot;
    bool is_fusable;
    int parent;    // The operations of one routine form a tree, as in union-find.
    int size = 1;  // At the root, it counts the routine's operations.
    std::vector<Dependence> dependences;
  };

  int RoutineOf(int index) const {
    while (placed_[index].parent != index) index = placed_[index].parent;
    return index;
  }

  std::vector<Dependence> DependencesOf(const Operation& operation, std::span<const View> inputs,
                                        bool is_fusable) const {
    std::vector<Dependence> dependences;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::vector<int>& writers = writers_[inputs[i].storage];
      const auto source = std::ranges::find_if(writers, [&](int writer) {
        return is_fusable && placed_[writer].is_fusable && CanForwardTo(operation, i) &&
               HaveSameElements(layout_.operations[writer].outputs[0], inputs[i]);
      });
      if (source != writers.end()) {
        dependences.push_back({*source, true});
        continue;
      }
      for (const int writer : writers) dependences.push_back({writer, false});
    }
    return dependences;
  }

  // Returns the routines in `slot` that an operation would join into one.
  std::set<int> RoutinesIn(int slot, std::span<const Dependence> dependences) const {
    std::set<int> routines;
    for (const Dependence& dependence : dependences) {
      if (placed_[dependence.writer].slot == slot) routines.insert(RoutineOf(dependence.writer));
    }
    return routines;
  }

  int SizeOfAll(const std::set<int>& routines) const {
    return std::accumulate(routines.begin(), routines.end(), 1,
                           [&](int sum, int root) { return sum + placed_[root].size; });
  }

  int ChooseSlot(std::span<const Dependence> dependences) {
    int earliest = 0;
    for (const auto [writer, is_elementwise] : dependences)
      earliest = std::max(earliest, placed_[writer].slot + (is_elementwise ? 0 : 1));
    if (SizeOfAll(RoutinesIn(earliest, dependences)) > kMostOperations) ++earliest;
    const auto open = std::ranges::lower_bound(open_slots_, earliest);
    return open != open_slots_.end() ? *open : open_slots_.emplace_back(slots_.size());
  }

  void Place(const Operation& operation) {
    const int index = static_cast<int>(placed_.size());
    const auto inputs = ElementwiseInputs(operation);
    const bool is_fusable =
        inputs && ir::Volume(operation.outputs[0].shape).Typical() <= kMostElements;
    Placed own = {0, is_fusable, index, 1,
                  DependencesOf(operation, inputs ? *inputs : operation.inputs, is_fusable)};
    own.slot = is_fusable ? ChooseSlot(own.dependences) : static_cast<int>(slots_.size());
    const std::set<int> routines = RoutinesIn(own.slot, own.dependences);
    own.size = SizeOfAll(routines);
    for (const int root : routines) placed_[root].parent = index;
    if (own.slot == std::ssize(slots_)) slots_.emplace_back();
    slots_[own.slot].push_back(index);
    placed_.push_back(std::move(own));
    for (const View& output : operation.outputs) writers_[output.storage].push_back(index);
    // Nothing moves across a GEMM. Its result would live longer, and a lone step between two
    // layers, which a large batch makes large, is better off with its own vectorised kernel.
    if (IsGemm(operation)) open_slots_.clear();
  }

  // A result stays in its register if it is temporary, and only its own routine reads it.
  std::vector<bool> FindStoredResults() const {
    std::vector<bool> is_stored(placed_.size());
    for (size_t i = 0; i < placed_.size(); ++i) {
      const int storage = layout_.operations[i].outputs[0].storage;
      is_stored[i] = layout_.storages[storage].kind != runtime::Storage::Kind::kArena;
      for (const Dependence& dependence : placed_[i].dependences) {
        if (placed_[dependence.writer].slot != placed_[i].slot) is_stored[dependence.writer] = true;
      }
    }
    return is_stored;
  }

  const runtime::Layout& layout_;
  std::vector<Placed> placed_;           // There is one for each operation so far.
  std::vector<std::vector<int>> slots_;  // Each lists the operations of one launch.
  std::vector<int> open_slots_;          // These can take more operations.
  std::vector<std::vector<int>>
      writers_;  // For each storage, this lists the operations that write it.
};

bool WritesPartOfRows(const runtime::Layout& layout, const Bundle& bundle) {
  if (!bundle.routines.empty()) return false;
  const Operation& operation = bundle.operation;
  const auto* resize = operation.node->As<ir::Resize>();
  const bool repeats = resize != nullptr && resize->filter == ir::Resize::Filter::kNearest &&
                       operation.node->epilogue.empty();
  const View& out = operation.outputs[0];
  return (operation.is_copy || repeats || operation.node->As<ir::Elementwise>() != nullptr) &&
         out.dtype == DType::kFloat32 && out.rank() > 1 &&
         out.rank() == layout.storages[out.storage].rank() &&
         out.shape.back() != layout.storages[out.storage].shape.back();
}

// Postpones each part of a concatenation until the next, and each recurrence until the next, such
// as an RNN's other direction, unless one of its results is read in between.
std::vector<Bundle> JoinIndependent(const runtime::Layout& layout, std::vector<Bundle> bundles) {
  constexpr int kRecurrences = -1;
  const auto prepend = [](auto& to, const auto& from) {
    to.insert(to.begin(), from.begin(), from.end());
  };
  std::map<int, Bundle*> latest;  // The other keys are the storages of concatenations.
  for (Bundle& bundle : bundles) {
    const Operation& operation = bundle.operation;
    std::erase_if(latest, [&](const auto& entry) {
      return std::ranges::find_first_of(operation.inputs, entry.second->operation.outputs, {},
                                        &View::storage, &View::storage) != operation.inputs.end();
    });
    const bool recurs =
        bundle.routines.empty() && !operation.is_copy && operation.node->As<ir::Recur>() != nullptr;
    if (!recurs && !WritesPartOfRows(layout, bundle)) continue;
    Bundle* earlier =
        std::exchange(latest[recurs ? kRecurrences : operation.outputs[0].storage], &bundle);
    if (earlier == nullptr) continue;
    prepend(bundle.operation.inputs, earlier->operation.inputs);
    prepend(bundle.operation.outputs, earlier->operation.outputs);
    prepend(bundle.members, std::exchange(earlier->members, {}));
  }
  std::erase_if(bundles, [](const Bundle& bundle) { return bundle.members.empty(); });
  return bundles;
}

// A gate runs where its mean would have, while the image is still in the cache.
std::vector<Bundle> JoinGates(std::vector<Bundle> bundles) {
  std::map<const ir::Node*, Bundle*> by_node;
  for (Bundle& bundle : bundles) {
    if (bundle.members.size() != 1 || bundle.operation.is_copy) continue;
    by_node[bundle.operation.node] = &bundle;
    const std::vector<const ir::Node*> nodes = NodesOfGate(bundle.operation);
    const auto is_alone = [&](const ir::Node* node) { return by_node.contains(node); };
    if (nodes.empty() || !std::ranges::all_of(nodes, is_alone)) continue;
    Bundle& gate = *by_node[nodes.front()];
    const View image = gate.operation.inputs[0];
    gate.operation = bundle.operation;
    gate.operation.inputs[0] = image;
    gate.kind = Bundle::Kind::kGate;
    const auto take = [&](Bundle& part) {
      gate.members.push_back(std::exchange(part.members, {})[0]);
    };
    for (const ir::Node* node : std::span(nodes).subspan(1)) take(*by_node[node]);
    take(bundle);
  }
  std::erase_if(bundles, [](const Bundle& bundle) { return bundle.members.empty(); });
  return bundles;
}

}  // namespace

std::vector<Bundle> BundlesOf(const runtime::Layout& layout, bool fuse) {
  if (fuse) return JoinGates(JoinIndependent(layout, Fuser(layout).Finish()));
  std::vector<Bundle> bundles;
  bundles.reserve(layout.operations.size());
  for (int i = 0; i < std::ssize(layout.operations); ++i)
    bundles.push_back({layout.operations[i], {}, {i}});
  return bundles;
}

}  // namespace skiff::gpu
