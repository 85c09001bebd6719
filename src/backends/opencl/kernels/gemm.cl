// Convolutions and matrix products, as one implicit GEMM. If HALF is 1, both operands are halves.
// The sums are always floats.
//
// A work item keeps 4 rows by 8 columns in registers, and makes 128 multiply-adds from 12 vector
// loads. Operands come through the cache, since a phone's local memory is no faster. Where a layer
// has too few tiles to fill the device, several items share a tile (split-K), and their sums are
// added in a fixed order.

INLINE float8 LoadWeights(global const char *weights, int tile) {
#if HALF
  const ushort8 bits = ((global const ushort8 *)weights)[tile];
  return vload_half8(0, (const half *)&bits);
#else
  return ((global const float8 *)weights)[tile];
#endif
}

INLINE float8 Accumulate(float8 sum, float4 x, float8 w0, float8 w1, float8 w2, float8 w3) {
  sum += x.s0 * w0;
  sum += x.s1 * w1;
  sum += x.s2 * w2;
  return sum + x.s3 * w3;
}

// With split-K, `shared` has eight quads for each work item.
KERNEL gemm(PARAMETERS, global const char *all_weights, local float4 *shared) {
  UNPACK(GemmArgs);
  const int splits = 1 << args->split_shift;
  const int tiles_in_group = kGroupSize >> args->split_shift;
  const int item = get_local_id(0);
  const int split = item * splits / kGroupSize;
  const int tile = get_group_id(0) * tiles_in_group + (item & (tiles_in_group - 1));

  int group = tile;
  int column_tile = Peel(&group, &args->panel_width);
  const int first_row = kTileRows * Peel(&group, &args->row_tiles);
  column_tile += Peel(&group, &args->panels) * args->panel_width.value;
  const int column_tiles = args->column_tiles;
  const bool is_live = tile < args->tiles && column_tile < column_tiles;
  const int4 rows = min(first_row + (int4)(0, 1, 2, 3), args->rows - 1);

  float8 sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;
  if (is_live) {
    global const struct Image *in = &args->in;
    global const struct WindowAxis *wy = &args->y, *wx = &args->x;
    int4 images = rows;
    const int4 left = Peel4(&images, &wx->output) * wx->stride - wx->pad;
    const int4 top = Peel4(&images, &wy->output) * wy->stride - wy->pad;
    const int4 origins = images * in->image_stride + group * args->group_input_stride;
    global const char *cells = Source(memory, &in->start);
    global const char *weights = all_weights + args->weights_offset;
    const int depth = 4 * args->depth_quads;
    int tap = group * wy->size * wx->size;

    for (int ky = 0; ky < wy->size; ++ky) {
      for (int kx = 0; kx < wx->size; ++kx, ++tap) {
        const int4 y = top + ky * wy->dilation;
        const int4 x = left + kx * wx->dilation;
        const int4 inside = (y >= 0) & (y < in->height) & (x >= 0) & (x < in->width);
        const int4 at = origins + (y & inside) * in->y_stride + (x & inside) * in->x_stride;
#pragma unroll 2
        for (int k = 4 * split; k < depth; k += 4 * splits) {
          const int w = (tap * depth + k) * column_tiles + column_tile;
          const float8 w0 = LoadWeights(weights, w);
          const float8 w1 = LoadWeights(weights, w + column_tiles);
          const float8 w2 = LoadWeights(weights, w + 2 * column_tiles);
          const float8 w3 = LoadWeights(weights, w + 3 * column_tiles);
          const float4 x0 = inside.s0 ? LoadQuad(cells, at.s0 + k, HALF) : 0;
          const float4 x1 = inside.s1 ? LoadQuad(cells, at.s1 + k, HALF) : 0;
          const float4 x2 = inside.s2 ? LoadQuad(cells, at.s2 + k, HALF) : 0;
          const float4 x3 = inside.s3 ? LoadQuad(cells, at.s3 + k, HALF) : 0;
          sum0 = Accumulate(sum0, x0, w0, w1, w2, w3);
          sum1 = Accumulate(sum1, x1, w0, w1, w2, w3);
          sum2 = Accumulate(sum2, x2, w0, w1, w2, w3);
          sum3 = Accumulate(sum3, x3, w0, w1, w2, w3);
        }
      }
    }
  }

  if (splits > 1) {
    local float4 *own = shared + item;
    own[0 * kGroupSize] = sum0.lo, own[4 * kGroupSize] = sum0.hi;
    own[1 * kGroupSize] = sum1.lo, own[5 * kGroupSize] = sum1.hi;
    own[2 * kGroupSize] = sum2.lo, own[6 * kGroupSize] = sum2.hi;
    own[3 * kGroupSize] = sum3.lo, own[7 * kGroupSize] = sum3.hi;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // A tile is two quads wide. One work item runs the epilogue on both in turn or, with split-K, the
  // first two that shared the tile take one each.
  for (int side = split; is_live && side < 2; side += splits) {
    const int column = kTileColumns * column_tile + 4 * side;
    if (column >= args->columns) break;
    float16 sums = side == 0 ? (float16)(sum0.lo, sum1.lo, sum2.lo, sum3.lo)
                             : (float16)(sum0.hi, sum1.hi, sum2.hi, sum3.hi);
    if (splits > 1) {
      sums = 0;
      for (int other = item & (tiles_in_group - 1); other < kGroupSize; other += tiles_in_group) {
        local const float4 *part = shared + 4 * side * kGroupSize + other;
        sums += (float16)(part[0], part[kGroupSize], part[2 * kGroupSize], part[3 * kGroupSize]);
      }
    }
    const Places places = {
        rows + group * args->group_row_stride, (int4)(column + group * args->group_column_stride),
        min(args->columns - column, 4) & (first_row + (int4)(0, 1, 2, 3) < args->rows)};
    RunEpilogue(sums, memory, &args->epilogue, places);
  }
}
