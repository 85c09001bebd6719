// Samples regions on the CPU. One that is not turned is filtered across and then down, which shares
// the work on each row of the picture among the rows of the image.
#include <algorithm>
#include <vector>

#include "regions/sample.h"

namespace skiff::regions {
namespace {

template <int kCount>
class RowCache {
 public:
  RowCache(const Source& source, const Sampling& sampling)
      : source_(source), channels_(sampling.channels), rows_(size_t{3} * kCount * source.width) {
    numbers_.fill(-1);
    across_.reserve(source.width);
    for (int x = source.left; x < source.left + source.width; ++x) {
      across_.push_back(TapsAt<kCount>(source.to_picture[0] * x + source.to_picture[2],
                                       source.picture_width, sampling.round));
    }
  }

  // Returns a row of the picture, filtered across, as three planes. The taps of one sample are
  // neighbours, so they never evict each other.
  const float* Row(int number) {
    const int64_t width = source_.width;
    float* row = rows_.data() + width * 3 * (number % kCount);
    if (numbers_[number % kCount] == number) return row;
    numbers_[number % kCount] = number;
    const uint8_t* in = source_.pixels + int64_t{number} * source_.picture_width * 3;
    const std::array planes = {in + channels_[0], in + channels_[1], in + channels_[2]};
    for (int64_t x = 0; x < width; ++x) {
      const Taps<kCount> taps = across_[x];
      for (int c = 0; c < 3; ++c) {
        float sum = 0;
        for (int j = 0; j < kCount; ++j) sum += taps.weight[j] * planes[c][int64_t{taps.at[j]} * 3];
        row[c * width + x] = sum;
      }
    }
    return row;
  }

 private:
  const Source& source_;
  std::array<int, 3> channels_;
  std::vector<Taps<kCount>> across_;
  std::vector<float> rows_;
  std::array<int, kCount> numbers_{};
};

template <int kCount>
void SampleUpright(const Source& source, const Sampling& sampling, const Batch& image) {
  const int64_t plane = int64_t{image.width} * image.height;
  const int64_t width = source.width;
  const bool round = sampling.round;
  RowCache<kCount> cache(source, sampling);
  for (int y = source.top; y < source.top + source.height; ++y) {
    const auto down = TapsAt<kCount>(source.to_picture[4] * y + source.to_picture[5],
                                     source.picture_height, round);
    std::array<const float*, kCount> rows{};
    for (int i = 0; i < kCount; ++i) rows[i] = cache.Row(down.at[i]);
    for (int c = 0; c < 3; ++c) {
      float* __restrict out = image.data + c * plane + int64_t{y} * image.width + source.left;
      const float scale = sampling.scale[c];
      const float shift = sampling.shift[c];
      for (int64_t x = 0; x < width; ++x) {
        std::array<float, kCount> column{};
        for (int i = 0; i < kCount; ++i) column[i] = rows[i][c * width + x];
        out[x] = FilterDown<kCount>(column, down, round) * scale + shift;
      }
    }
  }
}

void PadAround(const Source& source, float padding, const Batch& image, float* plane) {
  // The padding after one row of the region runs on into that before the next.
  float* from = plane;
  for (int y = source.top; y < source.top + source.height; ++y) {
    float* row = plane + int64_t{y} * image.width + source.left;
    std::fill(from, row, padding);
    from = row + source.width;
  }
  std::fill(from, plane + int64_t{image.width} * image.height, padding);
}

template <int kCount>
void Sample(const Source& source, const Sampling& sampling, const Batch& image) {
  const int64_t plane = int64_t{image.width} * image.height;
  for (int c = 0; c < 3; ++c) PadAround(source, sampling.padding[c], image, image.data + c * plane);
  if (source.to_picture[1] == 0 && source.to_picture[3] == 0) {
    SampleUpright<kCount>(source, sampling, image);
    return;
  }
  for (int y = source.top; y < source.top + source.height; ++y) {
    for (int x = source.left; x < source.left + source.width; ++x) {
      const std::array pixel = PixelAt<kCount>(source, sampling, x, y);
      for (int c = 0; c < 3; ++c) image.data[c * plane + int64_t{y} * image.width + x] = pixel[c];
    }
  }
}

}  // namespace

void SampleOnHost(std::span<const Source> sources, const Sampling& sampling, const Batch& batch) {
  const int taps = TapCount(sampling.filter);
  const auto sample = taps == 1 ? Sample<1> : taps == 2 ? Sample<2> : Sample<4>;
  Batch image = batch;
  for (const Source& source : sources) {
    sample(source, sampling, image);
    image.data += int64_t{3} * batch.width * batch.height;
  }
}

}  // namespace skiff::regions
