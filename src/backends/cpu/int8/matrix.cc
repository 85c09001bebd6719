// Chooses the GEMM of an int8 layer, and packs its weights.
#include "backends/cpu/int8/matrix.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "backends/cpu/gemm/format.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {

Int8Matrix::Int8Matrix(const Source& source) : widening_(4 / Kernels().int8.word_terms) {
  const ir::Node& node = source.node;
  const ir::Value* weights = node.inputs[1]->Operand(0);
  const ir::Shape& result = node.shape_before_epilogue;
  filters_ = result.back().value();
  Strides strides{1, filters_};
  if (const auto* conv = node.As<ir::Conv>()) {
    const int64_t channels = weights->shape[1].value();
    const int64_t filters = filters_ / conv->groups;
    while (joined_ < conv->groups &&
           (conv->groups % joined_ != 0 || joined_ * filters < Kernels().lanes / 2 ||
            joined_ * filters % 4 != 0 || joined_ * channels % 4 != 0))
      ++joined_;
    groups_ = conv->groups / joined_;
    channels_ = joined_ * channels;
    filters_ = joined_ * filters;
    const int64_t taps = Volume(conv->window.size);
    if (groups_ == 1 && conv->window.dilation.back() == 1) run_taps_ = conv->window.size.back();
    runs_ = taps / run_taps_;
    strides = {channels * taps, taps};
  } else {
    channels_ = weights->shape[0].value();
  }
  panel_columns_ = int64_t{kernels::kInt8PanelVectors} * Kernels().lanes;
  group_panels_ = CeilDiv(filters_, panel_columns_);
  ChooseGemm(ir::Volume(std::span(result).first(result.size() - 1)).Typical());

  const Ints settings = {joined_,    groups_,           run_taps_,           strides.filter,
                         run_words_, gemm_.column_unit, gemm_.sweep_columns, gemm_.column_words};
  std::tie(packed_, starts_) = source.store.PackOnce(weights, settings, [&] {
    const int64_t floats = bytes() / int64_t{sizeof(float)};
    float* packed = source.store.Allocate(floats);
    auto* starts =
        reinterpret_cast<int32_t*>(source.store.Allocate(groups_ * filters_ + kernels::kMaxLanes));
    source.store.FillSoon(floats, [=, *this, elements = source.store.Evaluate(weights)] {
      Pack(elements.data<int8_t>(), strides, packed, starts);
    });
    return std::pair(packed, starts);
  });
}

// The sizes from which AMX and the narrow GEMM pay are estimates.
void Int8Matrix::ChooseGemm(int64_t rows) {
  constexpr int64_t kLeastTileWords = 12;
  constexpr int64_t kLeastTileRows = 4;
  constexpr int64_t kLeastNarrowWords = 8;
  const kernels::Int8Kernels& int8 = Kernels().int8;
  const int64_t half = Kernels().lanes / 2;
  const int64_t halves = CeilDiv(filters_, half);
  run_words_ = run_taps_ * group_words();
  gemm_ = int8.gemm;
  if (int8.tile_gemm.run != nullptr && words() >= kLeastTileWords && rows >= kLeastTileRows &&
      run_words_ > 2) {
    gemm_ = int8.tile_gemm;
  } else if (int8.narrow_gemm.run != nullptr && (halves == 1 || halves == 3) &&
             words() >= kLeastNarrowWords && run_words_ > 1) {
    gemm_ = int8.narrow_gemm;
  }
  if (!IsTiled() || run_words_ > gemm_.step_words)
    run_words_ = RoundUp(run_words_, gemm_.step_words);
}

void Int8Matrix::Pack(const int8_t* weights, Strides strides, float* packed,
                      int32_t* starts) const {
  const int64_t own_channels = channels_ / joined_;
  const int64_t together = gemm_.column_words;
  const int64_t terms = 4 / widening_;
  std::vector<int8_t> column(terms * words());
  std::vector<int16_t> widened;
  for (int64_t filter = 0; filter < groups_ * filters_; ++filter) {
    const int64_t member = filter % filters_;
    if (joined_ > 1) std::ranges::fill(column, 0);
    for (int64_t tap = 0; tap < runs_ * run_taps_; ++tap) {
      const int8_t* from = weights + filter * strides.filter + tap;
      int8_t* to =
          &column[terms * (tap / run_taps_ * run_words_ + tap % run_taps_ * group_words()) +
                  member / (filters_ / joined_) * own_channels];
      if (strides.channel == 1) {
        std::copy_n(from, own_channels, to);
      } else {
        for (int64_t i = 0; i < own_channels; ++i) to[i] = from[i * strides.channel];
      }
    }
    starts[filter] = -kernels::kInt8ZeroPoint * std::reduce(column.begin(), column.end(), 0);

    const int64_t first = member / gemm_.sweep_columns * gemm_.sweep_columns;
    const int64_t width = std::min(gemm_.sweep_columns, PaddedFilters() - first);
    float* to = packed + (filter / filters_ * PaddedFilters() + first) * words() +
                (member - first) * together;
    const int8_t* from = column.data();
    if (widening_ > 1) {
      widened.assign(column.begin(), column.end());
      from = reinterpret_cast<const int8_t*>(widened.data());
    }
    for (int64_t word = 0; word < together; ++word) {
      for (int64_t i = 0, end = words(); i < end; i += together)
        std::memcpy(to + i * width + word, from + 4 * (i + word), sizeof(float));
    }
  }
}

Range Int8Matrix::Columns(int64_t panel) const {
  const int64_t group = GroupOf(panel);
  const int64_t first = group * filters_ + (panel - group * group_panels_) * panel_columns_;
  return {first, std::min(first + panel_columns_, (group + 1) * filters_)};
}

void Int8Matrix::Describe(int64_t panel, kernels::Int8GemmArgs& args) const {
  const int64_t group = GroupOf(panel);
  const int64_t first = (panel - group * group_panels_) * panel_columns_;
  args.runs = runs_;
  args.run_words = run_words_;
  args.b = packed_ + (group * PaddedFilters() + first) * words();
  args.starts = starts_ + group * filters_ + first;
}

void Int8Matrix::FetchNextPanel(int64_t panel, kernels::Int8GemmArgs& args) const {
  args.upcoming = args.b + RoundUp(Columns(panel).size(), gemm_.column_unit) * words();
  // A larger panel would push this one out of the cache.
  args.upcoming_bytes =
      std::min(panel_columns_ * words() * int64_t{sizeof(float)}, ThisHost().cache_bytes / 3);
}

std::string_view Int8Matrix::suffix() const {
  if (IsTiled()) return " amx int8";
  return gemm_.column_unit < Kernels().lanes ? " narrow int8" : " int8";
}

double Int8Matrix::Cycles(int64_t rows) const {
  const double vectors = static_cast<double>(rows) * groups_ * PaddedFilters() / Kernels().lanes;
  return vectors * (IsTiled() ? runs_ * CeilDiv(run_words_, kernels::kTileSide) * kTileProductCycles
                              : words() / kMultiplyAddsPerCycle);
}

}  // namespace skiff::cpu
