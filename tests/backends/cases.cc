// The cases that every back end runs: each kernel, at awkward sizes.
#include <cmath>

#include "harness.h"
#include "points_case.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;
using Cases = std::vector<Case>;
using Requests = std::vector<std::vector<Ints>>;

// Declared at a size at which the fast algorithms pay, and then run small, odd and in a batch.
Requests Images(int64_t channels) {
  return {{{1, 30, 37, channels}},
          {{3, 7, 5, channels}},
          {{1, 1, 1, channels}},
          {{2, 9, 2, channels}},
          {{0, 4, 4, channels}}};
}

void AddConvolutions(Cases& cases) {
  struct Layer {
    int64_t channels;
    int64_t filters;
    Net::Sliding sliding;
    int64_t groups = 1;
  };
  const std::vector<Layer> layers = {{3, 16, {{3, 3}, 2}},      {3, 64, {{7, 7}, 2}},
                                     {17, 5, {{1, 1}}},         {18, 5, {{1, 1}}},
                                     {600, 12, {{1, 1}}},       {100, 130, {{1, 1}}},
                                     {600, 97, {{1, 1}}},       {24, 40, {{1, 1}, 2}},
                                     {8, 8, {{1, 1}, 1, 1, 1}}, {24, 24, {{3, 3}}},
                                     {150, 33, {{3, 3}}},       {20, 70, {{3, 3}, 1, 1, 2}},
                                     {32, 32, {{5, 5}}},        {20, 32, {{9, 9}}},
                                     {16, 32, {{6, 13}, 1, 2}}, {4, 6, {{3, 2}, 1, 2}},
                                     {1, 9, {{5, 5}, 2}},       {48, 48, {{2, 2}}},
                                     {16, 20, {{1, 7}}},        {16, 20, {{5, 1}}},
                                     {70, 100, {{3, 3}, 2}},    {12, 18, {{3, 3}, 1, 2}},
                                     {40, 50, {{3, 3}, 1, 3}},  {32, 32, {{5, 5}, 1, 4, 9}},
                                     {8, 8, {{3, 3}, 2, 5}},    {32, 32, {{3, 3}}, 8},
                                     {96, 192, {{1, 1}}, 2},    {6, 18, {{3, 3}}, 6},
                                     {40, 40, {{3, 3}}, 40},    {7, 7, {{3, 3}, 2}, 7},
                                     {33, 33, {{5, 5}}, 33},    {16, 16, {{5, 5}, 2}, 16},
                                     {20, 20, {{7, 7}}, 20},    {18, 18, {{3, 3}, 1, 3}, 18},
                                     {24, 24, {{2, 4}, 3}, 24}, {16, 16, {{3, 3}, 1, 1, 4}, 16}};
  for (const Layer& layer : layers) {
    const Net::Sliding& sliding = layer.sliding;
    const std::string name =
        Format("conv_{}to{}_{}x{}_stride{}_dilation{}_groups{}", layer.channels, layer.filters,
               sliding.size[0], sliding.size[1], sliding.stride, sliding.dilation, layer.groups);
    cases.push_back(
        {name, Images(layer.channels),
         [=](Net& n) -> Values {
           const auto conv = [&] {
             return n.Conv(n.Input(), layer.channels, layer.filters, sliding, layer.groups);
           };
           Value* scaled = n.Binary(
               Fn::kAdd,
               n.Binary(Fn::kMul, n.Unary(Fn::kHardSwish, n.Bias(conv()), 1 / 6.0F, 0.5F), 1.5),
               -0.25);
           return {scaled, n.Unary(Fn::kAbs, n.Relu(n.Binary(Fn::kAdd, n.Bias(conv()), scaled)))};
         },
         4e-5});
  }
  cases.push_back({"gated_conv", Images(12), [](Net& n) -> Values {
                     Value* gate = n.Conv(n.Reduce(ir::Reduce::Kind::kMean, n.Input(), {1, 2}), 12,
                                          70, {{1, 1}});
                     Value* gated =
                         n.Binary(Fn::kMul, n.Bias(n.Conv(n.Input(), 12, 70, {{1, 1}})), gate);
                     return {n.Binary(Fn::kAdd, gated, n.Conv(n.Input(), 12, 70, {{3, 1}}))};
                   }});
  cases.push_back({"conv_with_computed_filters",
                   {{{2, 9, 13, 120}, {70, 120, 3, 3}}, {{1, 1, 2, 120}, {3, 120, 3, 3}}},
                   [](Net& n) -> Values {
                     Value* x = n.Input();
                     Value* grouped = n.Slice(n.Slice(n.Input(1), 0, 0, 3), 1, 0, 40);
                     return {n.Relu(n.Add(ir::Conv{n.WindowOver(x, {{3, 3}})}, {x, n.Input(1)})),
                             n.Add(ir::Conv{n.WindowOver(x, {{3, 3}, 2}), 3}, {x, grouped})};
                   }});
  cases.push_back({"conv1d", {{{2, 50, 12}}, {{1, 1, 12}}}, [](Net& n) -> Values {
                     return {n.Conv(n.Conv(n.Input(), 12, 20, {{5}, 2}), 20, 20, {{3}}, 20)};
                   }});
  cases.push_back(
      {"conv3d", {{{2, 5, 6, 7, 4}}, {{1, 1, 2, 1, 4}}}, [](Net& n) -> Values {
         return {n.Bias(n.Conv(n.Conv(n.Input(), 4, 20, {{3, 3, 3}}), 20, 20, {{3, 1, 2}, 2}, 20))};
       }});
  for (const int64_t size : {2, 3, 4}) {
    cases.push_back(
        {Format("conv_transpose_{}", size), Images(12),
         [=](Net& n) -> Values {
           const auto up = [&](Value* x, int64_t channels, int64_t filters, int64_t groups) {
             const ir::Window window{{size, size},
                                     {2, 2},
                                     {1, 1},
                                     {size / 4, size / 4},
                                     {x->shape[1] * 2, x->shape[2] * 2}};
             return n.Bias(n.ConvTranspose(
                 x, n.Weights({channels, filters / groups, size, size}, 0.3F), window, groups));
           };
           return {n.Unary(Fn::kSigmoid, up(n.Relu(up(n.Input(), 12, 8, 1)), 8, 1, 1)),
                   up(n.Input(), 12, 6, 3)};
         },
         4e-5});
  }
}

void AddUpsampledConvolutions(Cases& cases) {
  // In the second request, the lateral image of the sum is broadcast.
  cases.push_back({"conv_of_upsampling",
                   {{{1, 23, 24, 64}, {1, 46, 48, 5}}, {{2, 1, 3, 64}, {2, 1, 6, 5}}},
                   [](Net& n) -> Values {
                     Value* up = n.Upsample(n.Input(), 2);
                     Value* fine =
                         n.Expand(n.Input(1), {up->shape[0], up->shape[1], up->shape[2], 5});
                     Value* lateral = n.Conv(n.Input(1), 5, 64, {{1, 1}});
                     Value* both = n.Concat({fine, up, fine}, 3);
                     return {n.Relu(n.Bias(n.Conv(both, 74, 3, {{3, 3}}))),
                             n.Bias(n.Conv(both, 74, 4, {{1, 1}})), n.Conv(up, 64, 2, {{5, 1}}),
                             n.Conv(n.Binary(Fn::kAdd, lateral, up), 64, 1, {{7, 9}})};
                   },
                   4e-5});
}

void AddGemms(Cases& cases) {
  for (const auto& [inputs, outputs] :
       {std::pair{1, 1}, {31, 10}, {96, 96}, {257, 211}, {1100, 120}}) {
    cases.push_back({Format("dense_{}to{}", inputs, outputs),
                     {{{2, 61, inputs}}, {{1, 1, inputs}}, {{3, 5, inputs}}},
                     [inputs = inputs, outputs = outputs](Net& n) -> Values {
                       return {n.Unary(Fn::kGelu, n.Dense(n.Input(), inputs, outputs))};
                     }});
  }
  // Features in their natural units: each column's weights undo its size.
  cases.push_back(
      {"dense_on_uneven_channels", {{{40, 192}}}, [](Net& n) -> Values {
         Value* sizes = n.Unary(Fn::kExp, n.Weights({192}, 4));
         return {n.MatMul(n.Binary(Fn::kMul, n.Input(), sizes),
                          n.Binary(Fn::kDiv, n.Weights({192, 128}), n.Unsqueeze(sizes, 1)))};
       }});
  cases.push_back({"batched_gemm",
                   {{{2, 3, 17, 20}, {2, 3, 33, 20}},
                    {{2, 1, 60, 9}, {1, 3, 5, 9}},
                    {{1, 1, 1, 600}, {1, 1, 2, 600}},
                    {{1, 2, 3, 0}, {1, 2, 4, 0}}},
                   [](Net& n) -> Values {
                     return {n.Relu(n.MatMul(n.Input(0), n.MoveAxis(n.Input(1), 3, 2)))};
                   }});
  cases.push_back({"gemm_with_constant_on_the_left", {{{3, 10, 21}}}, [](Net& n) -> Values {
                     return {n.MatMul(n.Weights({7, 10}), n.Input())};
                   }});
  cases.push_back(
      {"attention",
       {{{2, 70, 60}, {2, 70}}, {{1, 1, 60}, {1, 1}}, {{3, 13, 60}, {1, 13}}},
       [](Net& n) -> Values {
         const ir::Shape shape = n.Input()->shape;
         const auto heads = [&] {
           return n.MoveAxis(n.Reshape(n.Dense(n.Input(), 60, 60), {shape[0], shape[1], 4, 15}), 2,
                             1);
         };
         Value* q = n.Binary(Fn::kMul, heads(), 0.25);
         Value* k = heads();
         Value* v = heads();
         Value* mask =
             n.Expand(n.Unsqueeze(n.Unsqueeze(n.Input(1), 1), 1), {shape[0], 1, 1, shape[1]});
         Value* weights =
             n.Add(ir::Softmax{3}, {n.Binary(Fn::kAdd, n.MatMul(q, n.MoveAxis(k, 2, 3)), mask)});
         return {
             n.Unary(Fn::kHardSwish,
                     n.Reshape(n.MoveAxis(n.MatMul(weights, v), 1, 2), {shape[0], shape[1], 60}),
                     0.2F, 0.5F)};
       }});
}

// The scales are powers of two, so every device rounds alike. A CPU without int8 takes int16.
void AddQuantized(Cases& cases) {
  const auto quantize = [](Net& n, Value* x, float scale) {
    return n.Binary(Fn::kMul, n.Unary(Fn::kQuantize, x, 1 / scale, 1), scale);
  };
  cases.push_back({"quantized", Images(70),
                   [=](Net& n) -> Values {
                     Value* x = quantize(n, n.Input(), 1 / 64.0F);
                     Values results;
                     for (const auto& [filters, size] : {std::pair{40, 1}, {130, 4}}) {
                       Value* weights = n.Binary(
                           Fn::kMul,
                           quantize(n, n.Weights({filters, 70, size, size}, 1.1F), 1 / 128.0F),
                           n.Weights({filters, 1, 1, 1}));
                       results.push_back(n.Bias(
                           n.Add(ir::Conv{n.WindowOver(x, {{size, size}, 2})}, {x, weights})));
                     }
                     results.push_back(n.MatMul(x, quantize(n, n.Weights({70, 50}), 1 / 32.0F)));
                     return results;
                   },
                   5e-4});
  // The sums are multiples of 1/64, and the shift keeps them so far from a tie that no device's own
  // error changes a rounding.
  const auto layer = [=](Net& n, Value* x, int64_t filters, const Net::Sliding& sliding,
                         int64_t groups = 1) {
    const int64_t channels = x->shape[3].is_constant() ? x->shape[3].value() : 3;
    Value* weights =
        n.Weights({filters, channels / groups, sliding.size[0], sliding.size[1]}, 0.2F);
    return n.Add(ir::Conv{n.WindowOver(x, sliding), groups}, {x, quantize(n, weights, 1 / 8.0F)});
  };
  const auto shift = [](Net& n, Value* x) { return n.Binary(Fn::kAdd, x, 1 / 128.0); };
  const auto activate = [=](Net& n, Value* x) {
    return quantize(n, n.Relu(shift(n, x)), 1 / 4.0F);
  };
  const auto image = [=](Net& n) { return n.ChannelsLast(quantize(n, n.Input(), 1 / 8.0F)); };
  cases.push_back(
      {"quantized_network",
       {{{1, 3, 40, 37}}, {{3, 3, 5, 8}}, {{1, 3, 1, 1}}},
       [=](Net& n) -> Values {
         Value* x = activate(n, layer(n, image(n), 10, {{3, 3}, 2}));
         x = activate(n, layer(n, x, 24, {{3, 1}, 1, 2}));
         Value* wide = activate(n, layer(n, n.Upsample(x, 2), 72, {{3, 3}}, 2));
         Value* sum = n.Binary(
             Fn::kAdd, layer(n, activate(n, layer(n, wide, 72, {{3, 3}, 2}, 72)), 24, {{1, 1}}), x);
         return {sum, layer(n, quantize(n, shift(n, sum), 1 / 8.0F), 5, {{1, 1}})};
       },
       5e-4});
  // Each layer can store its result as int8 or uint8, in rows that do not fill whole vectors.
  cases.push_back({"quantized_chain",
                   {{{1, 3, 150, 131}}, {{3, 3, 9, 70}}, {{1, 3, 1, 1}}},
                   [=](Net& n) -> Values {
                     const auto round = [&](Value* x) {
                       return quantize(n, shift(n, x), 1 / 4.0F);
                     };
                     Value* x = round(layer(n, image(n), 9, {{3, 3}}));
                     for (const auto& [size, stride, channels] :
                          {std::tuple{3, 1, 70}, {5, 1, 18}, {3, 2, 33}, {5, 2, 8}}) {
                       x = round(layer(n, x, channels, {{1, 1}}));
                       x = activate(n, layer(n, x, channels, {{size, size}, stride}, channels));
                     }
                     Value* skip = n.Relu(layer(n, x, 20, {{1, 1}}));
                     x = round(n.Binary(Fn::kAdd, layer(n, x, 20, {{3, 3}}), skip));
                     return {n.MatMul(x, quantize(n, n.Weights({20, 7}), 1 / 8.0F))};
                   },
                   5e-4});
}

void AddElementwise(Cases& cases) {
  for (const ir::FunctionTraits& traits : ir::kFunctions) {
    const Fn fn = traits.fn;
    if (!traits.fusable) continue;
    const Requests requests = {{{2, 5, 37}, {2, 5, 37}},
                               {{2, 5, 37}, {2, 1, 1}},
                               {{1, 1, 3}, {4, 2, 3}},
                               {{3, 9, 1}, {1, 1, 1}},
                               {{1, 1, 9000}, {1, 1, 9000}}};
    cases.push_back({std::string(NameOf(fn)), requests,
                     [=](Net& n) -> Values {
                       if (ArityOf(fn) == 2)
                         return {n.Binary(fn, n.Input(0), n.Input(1)),
                                 n.Binary(fn, n.Input(1), n.Unary(Fn::kAbs, n.Input(0)))};
                       return {n.Unary(fn, n.Input(), 0.3F, 0.6F),
                               n.Unary(fn, n.Binary(Fn::kMul, n.Input(), 4), 0.3F, 0.6F)};
                     },
                     1e-6});
  }
  // Rounding makes ties, and the root of a negative number NaN.
  cases.push_back(
      {"argmax_and_argmin", {{{3, 21, 130}}, {{2, 1, 1}}, {{1, 70, 5}}}, [](Net& n) -> Values {
         Value* x = n.Unary(
             Fn::kRoundEven,
             n.Unary(Fn::kSqrt, n.Binary(Fn::kMul, n.Binary(Fn::kAdd, n.Input(), 1.875), 64)));
         Values results;
         for (const ir::TopK& top :
              {ir::TopK{0, 1, true}, {1, 1, false}, {2, 1, true}, {2, 1, false}}) {
           const ir::Node* node = n.AddNode(top, {x});
           results.insert(results.end(), {node->output(0), node->output(1)});
         }
         return results;
       }});
  cases.push_back(
      {"softmax_and_layer_norm", {{{3, 21, 130}}, {{2, 1, 1}}, {{1, 70, 5}}}, [](Net& n) -> Values {
         Value* x = n.Input();
         return {n.Add(ir::Softmax{2}, {x}), n.Add(ir::Softmax{1}, {x}),
                 n.Binary(Fn::kMul, n.Add(ir::LayerNorm{1e-5F}, {x}), x)};
       }});
  cases.push_back(
      {"best_class", {{{3, 21, 130}}, {{2, 1, 1}}, {{1, 5, 6625}}}, [](Net& n) -> Values {
         const ir::Node* best = n.AddNode(ir::BestClass{}, {n.Input()});
         return {best->output(0), best->output(1)};
       }});
  cases.push_back({"scale_shift_and_clamp", Images(21), [](Net& n) -> Values {
                     const auto affine = [&](Value* x) {
                       return n.Bias(n.Binary(Fn::kMul, x, n.Weights({21})));
                     };
                     return {n.Relu(affine(n.Input())), affine(n.Unary(Fn::kTanh, n.Input()))};
                   }});
  // At run time it is the GEMM's own result that the epilogue's operand broadcasts.
  cases.push_back({"epilogue_that_broadcasts",
                   {{{2, 6, 6, 20}, {2, 6, 6, 20}},
                    {{1, 1, 5, 20}, {3, 4, 5, 20}},
                    {{2, 3, 1, 20}, {2, 1, 4, 20}},
                    {{1, 1, 1, 20}, {0, 2, 2, 20}}},
                   [](Net& n) -> Values {
                     Values results = {n.Conv(n.Input(), 20, 20, {{3, 3}}),
                                       n.Conv(n.Input(), 20, 20, {{3, 3}}, 20),
                                       n.Dense(n.Input(), 20, 20),
                                       n.Add(ir::LayerNorm{1e-5F}, {n.Input()})};
                     for (Value*& result : results)
                       result = n.Relu(n.Binary(Fn::kAdd, result, n.Input(1)));
                     return results;
                   }});
}

void AddResampling(Cases& cases) {
  using Pool = ir::Pool::Kind;
  for (const Pool kind : {Pool::kMax, Pool::kAverage, Pool::kAverageWithPadding}) {
    cases.push_back(
        {Format("pool_{}", static_cast<int>(kind)), Images(21), [=](Net& n) -> Values {
           Values results;
           for (const Net::Sliding& sliding : {Net::Sliding{{3, 3}, 2}, {{2, 2}}, {{13, 5}}})
             results.push_back(
                 n.Add(ir::Pool{kind, n.WindowOver(n.Input(), sliding)}, {n.Input()}));
           results.push_back(n.Add(ir::AdaptivePool{kind == Pool::kMax, {3, 4}}, {n.Input()}));
           return results;
         }});
  }
  using Filter = ir::Resize::Filter;
  using Grid = ir::Resize::Grid;
  for (const Filter filter : {Filter::kNearest, Filter::kLinear, Filter::kCubic}) {
    cases.push_back(
        {Format("resize_{}", static_cast<int>(filter)), Images(5), [=](Net& n) -> Values {
           Values results;
           for (const Grid grid : {Grid::kAsymmetric, Grid::kHalfPixel, Grid::kCorners}) {
             const ir::Shape& shape = n.Input()->shape;
             for (const ir::Shape& size : {ir::Shape{shape[1] * 2, shape[2] * 4}, ir::Shape{11, 6}})
               results.push_back(n.Add(ir::Resize{filter, grid, size}, {n.Input()}));
           }
           return results;
         }});
  }
  for (const int64_t channels : {1, 16, 19}) {
    cases.push_back({Format("deformable_attention_{}", channels),
                     {{{2, 56, 3 * channels}}, {{1, 60, 3 * channels}}},
                     [=](Net& n) { return AttendDeformably(n, channels); }});
  }
  cases.push_back({"mask_by_head", {{{4, 9, 8}}, {{2, 1, 8}}}, AttendWithMaskByHead});
  cases.push_back(
      {"pad", {{{2, 9, 11, 19}}, {{1, 4, 4, 1}}}, [](Net& n) -> Values {
         using enum ir::Pad::Mode;
         Values results = {n.Add(ir::Pad{{1, 0, 2, 1}, {0, 1, 0, 3}, kConstant, 2.5}, {n.Input()})};
         for (const auto mode : {kConstant, kReflect, kReplicate, kCircular})
           results.push_back(n.Add(ir::Pad{{0, 3, 0, 0}, {0, 1, 2, 0}, mode}, {n.Input()}));
         results.push_back(n.Add(ir::Pad{{0, 0, 3, 0}, {0, 0, 1, 2}, kReplicate}, {n.Input()}));
         return results;
       }});
  for (const Ints& shape : {Ints{2, 23, 19}, Ints{2, 5, 6, 7, 19}}) {
    cases.push_back(
        {Format("sampling_{}d", shape.size() - 2), {{shape}}, [](Net& n) -> Values {
           Value* x = n.Input();
           const size_t axes = x->rank() - 2;
           ir::Shape padding(axes + 2, 2);
           padding.front() = padding.back() = 0;
           Values results = {n.Add(ir::AdaptivePool{false, ir::Shape(axes, 3)}, {x}),
                             n.Add(ir::Pad{padding, padding, ir::Pad::Mode::kReflect}, {x}),
                             n.Add(ir::Pad{padding, padding}, {x})};
           for (const auto kind : {ir::Pool::Kind::kMax, ir::Pool::Kind::kAverage})
             results.push_back(n.Add(ir::Pool{kind, n.WindowOver(x, {Ints(axes, 3), 2})}, {x}));
           return results;
         }});
  }
  cases.push_back({"padding_of_nothing", {{{2, 3, 0, 5}}, {{1, 0, 3, 5}}}, [](Net& n) -> Values {
                     return {n.Add(ir::Pad{{0, 1, 1, 0}, {0, 1, 1, 0}}, {n.Input()}),
                             n.Bias(n.Conv(n.Input(), 5, 8, {{2, 2}}))};
                   }});
  cases.push_back(
      {"reduce", {{{2, 90, 70, 19}}, {{1, 1, 1, 1}}, {{3, 2, 5, 70}}}, [](Net& n) -> Values {
         using enum ir::Reduce::Kind;
         Values results;
         for (const auto kind : {kSum, kMean, kMax, kMin}) {
           for (const ir::Axes& axes : {ir::Axes{1, 2}, {3}, {0}, {0, 2}})
             results.push_back(n.Reduce(kind, n.Input(), axes));
         }
         return results;
       }});
}

void AddMovement(Cases& cases) {
  cases.push_back(
      {"views", {{{2, 19, 35, 18}}, {{1, 3, 40, 3}}, {{1, 3, 3, 3}}}, [](Net& n) -> Values {
         Value* x = n.Input();
         const ir::Shape shape = x->shape;
         Value* reversed = n.Slice(x, 2, shape[2] - 1, FloorDiv(shape[2], 2), -2);
         return {x,
                 n.ChannelsFirst(x),
                 n.ChannelsLast(x),
                 n.Transpose(x, {2, 0, 1, 3}),
                 reversed,
                 n.Relu(n.Slice(x, 3, 1, 2)),
                 n.Reshape(n.Transpose(reversed, {3, 2, 1, 0}), {ir::Volume(reversed->shape)}),
                 n.Expand(n.Slice(x, 1, 2, 1), shape),
                 n.ChannelsFirst(n.Cast(n.Binary(Fn::kMul, x, 64), DType::kInt64))};
       }});
  cases.push_back(
      {"layers_on_a_broadcast", {{{1, 6, 7, 20}}, {{2, 1, 3, 20}}}, [](Net& n) -> Values {
         Value* x =
             n.Expand(n.Reduce(ir::Reduce::Kind::kMean, n.Input(), {0, 1, 2}), n.Input()->shape);
         return {n.Conv(x, 20, 8, {{3, 3}, 2}), n.Conv(x, 20, 20, {{3, 3}}, 20), n.Dense(x, 20, 8),
                 n.Upsample(x, 2)};
       }});
  cases.push_back(
      {"concat", Images(20), [](Net& n) -> Values {
         Value* a = n.Conv(n.Input(), 20, 13, {{1, 1}});
         Value* b = n.Conv(a, 13, 13, {{3, 3}}, 13);
         Value* inner = n.Concat({a, b, a}, 3);
         Value* outer = n.Concat(
             {n.Input(), inner,
              n.Add(ir::Pool{ir::Pool::Kind::kMax, n.WindowOver(inner, {{3, 3}})}, {inner})},
             3);
         return {n.Conv(outer, 98, 7, {{3, 3}, 2}), b, n.Concat({a, b}, 0),
                 n.Concat({n.Relu(a), b}, 2)};
       }});
}

// Images that are larger than a core's cache, which a back end may run in bands.
void AddLargeImages(Cases& cases) {
  cases.push_back(
      {"feature_pyramid",
       {{{1, 3, 256, 320}}, {{3, 3, 104, 200}}},
       [](Net& n) -> Values {
         Value* fine = n.Relu(n.Bias(n.Conv(n.ChannelsLast(n.Input()), 3, 16, {{3, 3}, 2})));
         Value* wide = n.Relu(n.Conv(n.Conv(fine, 16, 16, {{3, 3}}, 16), 16, 40, {{1, 1}}));
         Value* coarse = n.Conv(n.Conv(wide, 40, 40, {{5, 5}, 2}, 40), 40, 24, {{1, 1}});
         Value* gate = n.Unary(Fn::kSigmoid, n.Reduce(ir::Reduce::Kind::kMean, coarse, {1, 2}));
         Value* up = n.Upsample(n.Binary(Fn::kMul, coarse, gate), 2);
         Value* sum = n.Binary(Fn::kAdd, n.Conv(wide, 40, 24, {{1, 1}}), up);
         Value* both = n.Concat(
             {up, n.Add(ir::Pool{ir::Pool::Kind::kMax, n.WindowOver(sum, {{3, 3}})}, {sum})}, 3);
         Value* mixed = n.Unary(Fn::kSwish, n.Conv(both, 48, 16, {{3, 3}}), 1);
         return {n.Add(ir::DepthToSpace{{2, 2}},
                       {n.Binary(Fn::kAdd, mixed, n.Conv(n.Relu(mixed), 16, 16, {{3, 3}}, 16))})};
       },
       4e-5});
}

}  // namespace

std::vector<Case> KernelCases() {
  Cases cases;
  for (const auto add :
       {AddConvolutions, AddUpsampledConvolutions, AddGemms, AddQuantized, AddElementwise,
        AddResampling, AddMovement, AddControlFlowCases, AddLargeImages})
    add(cases);
  return cases;
}

}  // namespace skiff::testing
