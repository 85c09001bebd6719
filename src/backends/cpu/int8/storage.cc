// Finds the storages that can be int8, and rewrites their views.
#include "backends/cpu/int8/storage.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/int8/epilogue.h"
#include "backends/cpu/int8/plan.h"
#include "ir/quantization.h"

namespace skiff::cpu {
namespace {

using runtime::Operation;
using runtime::View;

constexpr int64_t kInWord = 4;

// Whether the operation's result has the type of its input.
bool PassesTypeOn(const Operation& operation) {
  const ir::Node& node = *operation.node;
  const int rank = operation.outputs[0].rank();
  return operation.is_copy ||
         ((node.As<ir::Pool>() != nullptr || node.As<ir::Resize>() != nullptr) &&
          ir::OnlyMovesElements(node) && rank >= 3 && rank <= 5);
}

// Whether the node sums or averages over the axes just before the last.
bool SumsCells(const ir::Node& node) {
  const auto* reduce = node.As<ir::Reduce>();
  return reduce != nullptr &&
         (reduce->kind == ir::Reduce::Kind::kSum || reduce->kind == ir::Reduce::Kind::kMean) &&
         reduce->axes.back() == node.inputs[0]->rank() - 2 &&
         reduce->axes.back() - reduce->axes.front() + 1 == std::ssize(reduce->axes);
}

bool IsMultiple(const ir::Dim& dim, int64_t unit) { return FloorDiv(dim, unit) * unit == dim; }

// Whether the view's rows are contiguous, and start at multiples of `unit`.
bool HasAlignedRows(const View& view, int64_t unit) {
  if (view.rank() == 0 || !view.shape.back().is_constant() || view.strides.back() != 1)
    return false;
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] != 1 && !IsMultiple(view.strides[axis], unit)) return false;
  }
  return IsMultiple(view.offset, unit);
}

// Pads a row to whole cache lines if that adds little, and so that a tile's rows do not crowd into
// a few cache sets.
int64_t PaddedWords(int64_t channels) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kCrowdedPitch = 1024;
  const int64_t lines = RoundUp(channels, kLine);
  if (channels < kLine || 3 * lines > 4 * channels) return CeilDiv(channels, kInWord);
  return (lines % kCrowdedPitch == 0 ? lines + kLine : lines) / kInWord;
}

class Analysis {
 public:
  explicit Analysis(runtime::Layout& layout)
      : layout_(layout), notes_(layout.storages.size()), leaders_(layout.storages.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (Operation& operation : layout.operations) {
      for (auto* views : {&operation.inputs, &operation.outputs}) {
        for (View& view : *views) notes_[view.storage].views.push_back(&view);
      }
      if (operation.outputs.size() == 1 && PassesTypeOn(operation))
        leaders_[LeaderOf(operation.inputs[0].storage)] = LeaderOf(operation.outputs[0].storage);
    }
    for (const Operation& operation : layout.operations) {
      if (operation.outputs.size() != 1 || !PassesTypeOn(operation)) Consult(operation);
    }
    for (int storage = 0; storage < std::ssize(notes_); ++storage) {
      const Note& leader = notes_[LeaderOf(storage)];
      if (leader.scale && !leader.is_refused && !ChooseUnit(storage)) Require(storage, {});
    }
  }

  void Convert() {
    for (int storage = 0; storage < std::ssize(notes_); ++storage) {
      if (!IsInt8(storage)) continue;
      const Note& note = notes_[storage];
      const auto in_words = [&](const ir::Dim& dim) {
        return FloorDiv(dim, note.unit) * note.unit_words;
      };
      ir::Dim& width = layout_.storages[storage].shape.back();
      width = in_words(width);
      for (View* view : note.views) {
        view->dtype = kernels::kInt8ZeroPoint == 0 ? DType::kInt8 : DType::kUInt8;
        view->offset = in_words(view->offset);
        for (int axis = 0; axis + 1 < view->rank(); ++axis)
          view->strides[axis] = in_words(view->strides[axis]);
      }
    }
    // To a copy, words are as good as floats.
    for (Operation& operation : layout_.operations) {
      if (!operation.is_copy || !IsInt8(operation.inputs[0].storage)) continue;
      for (View* view : {operation.inputs.data(), operation.outputs.data()}) {
        view->dtype = DType::kFloat32;
        view->shape.back() = CeilDiv(view->shape.back(), kInWord);
      }
    }
  }

 private:
  struct Note {
    std::vector<View*> views;
    // So many elements become so many words.
    int64_t unit = kInWord;
    int64_t unit_words = 1;
    // These hold for all the storages that have this one as their leader.
    std::optional<float> scale;
    bool is_refused = false;
  };

  // Storages that must have the same type have the same leader.
  int LeaderOf(int storage) {
    while (leaders_[storage] != storage) storage = leaders_[storage] = leaders_[leaders_[storage]];
    return storage;
  }

  bool IsInt8(int storage) {
    const Note& leader = notes_[LeaderOf(storage)];
    return leader.scale && !leader.is_refused;
  }

  // The storage can be int8 only with this scale, or not at all if there is none.
  void Require(int storage, std::optional<float> scale) {
    Note& leader = notes_[LeaderOf(storage)];
    leader.is_refused = leader.is_refused || !scale || (leader.scale && leader.scale != scale);
    leader.scale = scale;
  }

  void Consult(const Operation& operation) {
    const ir::Node& node = *operation.node;
    std::optional<Int8EpilogueForm> form;
    if (RunsInInt8(node) || CanMapInInt8(node)) form.emplace(node);
    const bool is_own = operation.inputs.size() == node.inputs.size();
    for (int i = 0; i < std::ssize(operation.inputs); ++i) {
      const bool can_read =
          is_own && (form ? i == form->x || i == form->residual : SumsCells(node));
      Require(operation.inputs[i].storage,
              can_read ? ir::Int8ScaleOf(node.inputs[i]) : std::nullopt);
    }
    for (const View& output : operation.outputs) {
      Require(output.storage, is_own && form && form->CanWriteInt8()
                                  ? ir::Int8ScaleOf(node.output())
                                  : std::nullopt);
    }
  }

  // Returns whether all the storage's views can count words.
  bool ChooseUnit(int storage) {
    const runtime::Storage& whole = layout_.storages[storage];
    if (whole.kind != runtime::Storage::Kind::kArena || whole.rank() == 0 ||
        !whole.shape.back().is_constant() || whole.shape.back().value() < kInWord)
      return false;
    const int64_t channels = whole.shape.back().value();
    Note& note = notes_[storage];
    if (std::ranges::all_of(note.views, [&](const View* view) {
          return HasAlignedRows(*view, channels) && view->shape.back() == channels;
        })) {
      note.unit = channels;
      note.unit_words = PaddedWords(channels);
      return true;
    }
    return channels % kInWord == 0 && std::ranges::all_of(note.views, [](const View* view) {
             return HasAlignedRows(*view, kInWord) && IsMultiple(view->shape.back(), kInWord);
           });
  }

  runtime::Layout& layout_;
  std::vector<Note> notes_;
  std::vector<int> leaders_;
};

}  // namespace

void StoreInInt8(runtime::Layout& layout) {
  if (std::ranges::none_of(layout.operations,
                           [](const Operation& operation) { return RunsInInt8(*operation.node); }))
    return;
  Analysis(layout).Convert();
}

bool HasInt8Operand(const Operation& operation) {
  const ir::Node& node = *operation.node;
  return !std::ranges::equal(operation.inputs, node.inputs, {}, &View::dtype, &ir::Value::dtype) ||
         !std::ranges::equal(operation.outputs, node.outputs, {}, &View::dtype, &ir::Value::dtype);
}

bool WritesInt8(const Operation& operation) {
  return !operation.is_copy && operation.outputs.size() == 1 &&
         operation.outputs[0].dtype != operation.node->output()->dtype;
}

}  // namespace skiff::cpu
