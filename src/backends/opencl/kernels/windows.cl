// Maps, depthwise convolutions, pools and resizes: the kernels on quads that do little arithmetic
// for each load.

KERNEL map(PARAMETERS) {
  UNPACK(MapArgs);
  const Places places = ShareOf(&args->quads);
  if (places.widths.s0 > 0)
    RunEpilogue(LoadQuads(memory, &args->in, places), memory, &args->epilogue, places);
}

// A cell in the padding reads as zeros.
INLINE float4 LoadCell(global const char *cells, global const struct Image *in, int origin, int y,
                       int x) {
  if (!IsWithin(y, in->height) || !IsWithin(x, in->width)) return 0;
  return LoadQuad(cells, origin + y * in->y_stride + x * in->x_stride, in->is_half);
}

KERNEL depthwise(PARAMETERS) {
  UNPACK(DepthwiseArgs);
  global const struct Quads *quads = &args->quads;
  int rest = get_global_id(0);
  if (rest >= quads->count) return;
  global const struct Image *in = &args->in;
  global const struct WindowAxis *wy = &args->y, *wx = &args->x;
  const int channel = 4 * Peel(&rest, &quads->in_row);
  const int first_x = 4 * Peel(&rest, &args->x_tiles);
  const int first_row = rest * wx->output.value;
  const int top = Peel(&rest, &wy->output) * wy->stride - wy->pad;
  const int left = first_x * wx->stride - wx->pad;

  global const char *cells = Source(memory, &in->start);
  global const float4 *weights = (global const float4 *)Source(memory, &args->weights) + channel / 4;
  // If the stride equals the dilation, three of the four cells under a tap were under the previous
  // tap too, and stay in registers.
  const bool slides = wx->stride == wx->dilation;
  const int origin = rest * in->image_stride + channel;
  float16 sums = 0;
  for (int ky = 0; ky < wy->size; ++ky) {
    const int y = top + ky * wy->dilation;
    float16 under = 0;
    for (int kx = 0; kx < wx->size; ++kx) {
      const int x = left + kx * wx->dilation;
      if (kx == 0 || !slides) {
        under.s4567 = LoadCell(cells, in, origin, y, x);
        under.s89ab = LoadCell(cells, in, origin, y, x + wx->stride);
        under.scdef = LoadCell(cells, in, origin, y, x + 2 * wx->stride);
      }
      under = Shifted(under, LoadCell(cells, in, origin, y, x + 3 * wx->stride));
      const float4 w = weights[(ky * wx->size + kx) * quads->in_row.value];
      sums += under * (float16)(w, w, w, w);
    }
  }
  const int4 xs = first_x + (int4)(0, 1, 2, 3);
  const Places places = {first_row + min(xs, wx->output.value - 1), (int4)channel,
                         min(quads->columns - channel, 4) & (xs < wx->output.value)};
  RunEpilogue(sums, memory, &args->epilogue, places);
}

typedef struct {
  int index;
  float weight;
} Tap;

INLINE float4 SampleQuad(Memory memory, global const struct SampleArgs *args, int row, int channel) {
  global const struct Image *in = &args->in;
  global const int *xs = (global const int *)Source(memory, &args->x.starts);
  xs += Peel(&row, &args->x.output);
  global const int *ys = (global const int *)Source(memory, &args->y.starts);
  ys += Peel(&row, &args->y.output);
  global const Tap *y_taps = (global const Tap *)Source(memory, &args->y.taps);
  global const Tap *x_taps = (global const Tap *)Source(memory, &args->x.taps);
  global const char *cells = Source(memory, &in->start);
  const bool takes_maximum = args->takes_maximum;
  float4 result = takes_maximum ? -FLT_MAX : 0;
  for (int i = ys[0]; i < ys[1]; ++i) {
    const Tap y = y_taps[i];
    const int line = row * in->image_stride + y.index * in->y_stride + channel;
    for (int j = xs[0]; j < xs[1]; ++j) {
      const Tap x = x_taps[j];
      const float4 cell = LoadQuad(cells, line + x.index * in->x_stride, in->is_half);
      const float weight = args->takes_average ? 1 : y.weight * x.weight;
      result = takes_maximum ? fmax(result, cell) : result + weight * cell;
    }
  }
  if (args->takes_average && ys[0] < ys[1] && xs[0] < xs[1])
    result /= y_taps[ys[0]].weight * x_taps[xs[0]].weight;
  return result;
}

// This kernel does pools and resizes.
KERNEL sample(PARAMETERS) {
  UNPACK(SampleArgs);
  const Places places = ShareOf(&args->quads);
  if (places.widths.s0 == 0) return;
  const int4 rows = places.rows, channels = places.columns;
  const float16 results = {
      SampleQuad(memory, args, rows.s0, channels.s0), SampleQuad(memory, args, rows.s1, channels.s1),
      SampleQuad(memory, args, rows.s2, channels.s2), SampleQuad(memory, args, rows.s3, channels.s3)};
  StoreQuads(results, memory, &args->out, places);
}
