// Deformable attention as PaddleDetection writes it, and attention that masks head by head.
#pragma once

#include <array>
#include <vector>

#include "harness.h"

namespace skiff::testing {

// Some points lie outside their images. The input is [batch, cells of all levels, 3 * channels].
inline std::vector<Value*> AttendDeformably(Net& n, int64_t channels) {
  constexpr int64_t kHeads = 3;
  constexpr int64_t kQueries = 5;
  const ir::Dim batch = n.Input()->shape[0];
  const ir::Dim planes = batch * kHeads;
  int64_t used = 0;
  const auto numbers = [&](int64_t points) {
    Value* cells = n.Slice(n.Slice(n.Input(), 1, used++, kQueries * points), 2, 0, kHeads);
    return n.Reshape(n.MoveAxis(cells, 2, 1), {planes, 1, kQueries * points, 1});
  };
  std::vector<Value*> levels;
  int64_t start = 0;
  for (const auto& [height, width, points] : {std::array{6, 7, 4}, {3, 4, 2}, {1, 2, 1}}) {
    Value* cells = n.MoveAxis(n.Slice(n.Input(), 1, start, int64_t{height} * width), 1, 2);
    start += int64_t{height} * width;
    Value* images = n.ChannelsLast(n.Reshape(cells, {planes, channels, height, width}));
    Value* y = n.Binary(Fn::kMul, n.Binary(Fn::kAdd, numbers(points), 0.6), height * 0.8);
    Value* x = n.Binary(Fn::kMul, n.Binary(Fn::kAdd, numbers(points), 0.6), width * 0.8);
    Value* samples = n.Add(ir::SamplePoints{},
                           {n.Unsqueeze(images, 1), y, x, n.Fill(y->shape, 1, DType::kFloat32)});
    levels.push_back(n.ChannelsFirst(n.Reshape(samples, {planes, kQueries, points, channels})));
  }
  Value* terms =
      n.Binary(Fn::kMul, n.Concat(levels, 3), n.Reshape(numbers(7), {planes, 1, kQueries, 7}));
  Value* sums = n.Reduce(ir::Reduce::Kind::kSum, terms, {3}, false);
  return {n.MoveAxis(n.Reshape(sums, {batch, channels * kHeads, kQueries}), 1, 2)};
}

// The input is [2 * batch, positions, width], for two heads.
inline std::vector<Value*> AttendWithMaskByHead(Net& n) {
  Value* x = n.Input();
  const ir::Dim& length = x->shape[1];
  Value* scores = n.MatMul(x, n.MoveAxis(x, 1, 2));
  Value* by_head = n.Reshape(scores, {FloorDiv(x->shape[0], 2), 2, length, length});
  Value* mask = n.Reshape(n.Slice(n.Slice(x, 0, 0, 1), 2, 0, 1), {1, 1, 1, length});
  Value* masked = n.Reshape(n.Binary(Fn::kAdd, by_head, mask), scores->shape);
  return {n.MatMul(n.Add(ir::Softmax{2}, {masked}), x)};
}

}  // namespace skiff::testing
