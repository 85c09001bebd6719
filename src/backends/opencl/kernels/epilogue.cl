// The end of each kernel on floats: the epilogue's steps, and the store. It takes four quads at a
// time, so that reading a step, which is the same for all work items, costs little beside it.

// Where four quads lie in a matrix. One of no width is not stored, but its place can be read.
typedef struct {
  int4 rows;
  int4 columns;
  int4 widths;
} Places;

// A work item's share of the quads. Its neighbours have the adjacent ones.
INLINE Places ShareOf(global const struct Quads *quads) {
  const int4 index = (int)(4 * kGroupSize * get_group_id(0) + get_local_id(0)) +
                     (int4)(0, 1, 2, 3) * (int)kGroupSize;
  int4 rows = min(index, quads->count - 1);
  const int4 columns = 4 * Peel4(&rows, &quads->in_row);
  const Places places = {rows, columns, min(quads->columns - columns, 4) & (index < quads->count)};
  return places;
}

INLINE int4 OffsetsOf(global const struct Matrix *matrix, Places places) {
  int4 outer = places.rows;
  const int4 inner = Peel4(&outer, &matrix->inner);
  return outer * matrix->outer_stride + inner * matrix->inner_stride +
         places.columns * matrix->column_stride;
}

// Drops the first quad, and appends one.
INLINE float16 Shifted(float16 quads, float4 last) { return (float16)(quads.s4567, quads.hi, last); }
INLINE float16 Transposed(float16 quads) { return quads.s048c159d26ae37bf; }

// Columns past a quad's width are zeros.
INLINE float16 LoadQuads(Memory memory, global const struct Matrix *matrix, Places places) {
  global const char *start = Source(memory, &matrix->start);
  const bool is_half = matrix->is_half;
  int4 at = OffsetsOf(matrix, places);
  if (matrix->is_aligned) {
    return (float16)(LoadQuad(start, at.s0, is_half), LoadQuad(start, at.s1, is_half),
                     LoadQuad(start, at.s2, is_half), LoadQuad(start, at.s3, is_half));
  }
  float16 columns = 0;
  for (int i = 0; i < 4; ++i) {
    const float4 column = {LoadFloat(start, at.s0, is_half), LoadFloat(start, at.s1, is_half),
                           LoadFloat(start, at.s2, is_half), LoadFloat(start, at.s3, is_half)};
    columns = Shifted(columns, i < places.widths ? column : 0);
    at += matrix->column_stride & (i + 1 < places.widths);
  }
  return Transposed(columns);
}

INLINE void StoreQuad(float4 quad, global char *start, int at, bool is_half) {
  if (is_half) {
    ushort4 bits;
    vstore_half4(CLAMP(quad, -LARGEST_HALF, LARGEST_HALF), 0, (half *)&bits);
    *(global ushort4 *)((global ushort *)start + at) = bits;
  } else {
    *(global float4 *)((global float *)start + at) = quad;
  }
}

INLINE void StoreQuads(float16 quads, Memory memory, global const struct Matrix *matrix,
                       Places places) {
  global char *start = Target(memory, &matrix->start);
  const bool is_half = matrix->is_half;
  const int4 widths = places.widths;
  int4 at = OffsetsOf(matrix, places);
  if (matrix->is_aligned) {
    if (widths.s0 > 0) StoreQuad(quads.s0123, start, at.s0, is_half);
    if (widths.s1 > 0) StoreQuad(quads.s4567, start, at.s1, is_half);
    if (widths.s2 > 0) StoreQuad(quads.s89ab, start, at.s2, is_half);
    if (widths.s3 > 0) StoreQuad(quads.scdef, start, at.s3, is_half);
    return;
  }
  const int column_stride = matrix->column_stride;
  float16 columns = Transposed(quads);
  for (int i = 0; i < 4; ++i, at += column_stride, columns = Shifted(columns, 0)) {
    if (i < widths.s0) StoreFloat(columns.s0, start, at.s0, is_half);
    if (i < widths.s1) StoreFloat(columns.s1, start, at.s1, is_half);
    if (i < widths.s2) StoreFloat(columns.s2, start, at.s2, is_half);
    if (i < widths.s3) StoreFloat(columns.s3, start, at.s3, is_half);
  }
}

// These share one exponential, which keeps the code small.
INLINE float16 Exponential(int fn, float a, float16 x) {
  const float16 power = fn == FN_exp         ? x
                        : fn == FN_sigmoid   ? -x
                        : fn == FN_gelu_tanh ? -1.5957691216f * (x + 0.044715f * x * x * x)
                                             : -a * x;
  const float16 e = exp(power);
  if (fn == FN_exp) return e;
  return (fn == FN_sigmoid ? (float16)1 : x) / (1 + e);
}

INLINE float16 OfOne(int fn, float a, float b, float16 x) {
  switch (fn) {
    case FN_clamp:
      return CLAMP(x, a, b);
    case FN_hard_sigmoid:
    case FN_hard_swish: {
      const float16 line = a * x + b;
      return CLAMP(line, 0.0f, 1.0f) * (fn == FN_hard_swish ? x : (float16)1);
    }
    case FN_leaky_relu:
      return x < 0 ? a * x : x;
    case FN_abs:
      return fabs(x);
    case FN_ceil:
      return ceil(x);
    case FN_floor:
      return floor(x);
    case FN_round:
      return rint(x);
    case FN_sqrt:
      return sqrt(x);
    case FN_gelu:
      return 0.5f * x * (1 + erf(x * M_SQRT1_2_F));
    case FN_tanh:
      return tanh(x);
    default:
      return Exponential(fn, a, x);
  }
}

INLINE float16 OfTwo(int fn, float16 x, float16 y) {
  switch (fn) {
    case FN_add:
      return x + y;
    case FN_sub:
      return x - y;
    case FN_mul:
      return x * y;
    case FN_div:
      return x / y;
    case FN_max:
      return MAXIMUM(x, y);
    case FN_min:
      return MINIMUM(x, y);
    default:
      return x < 0 ? x * y : x;
  }
}

INLINE void Finish(float16 x, Memory memory, global const struct Tail *tail, Places places) {
  global const struct TailStep *step = tail->steps;
  for (int left = tail->step_count; left > 0; --left, ++step) {
    if (step->fn < FN_add) {
      x = OfOne(step->fn, step->alpha, step->beta, x);
      continue;
    }
    float16 y = step->alpha;
    if (step->has_matrix) y = LoadQuads(memory, &step->operand, places);
    x = OfTwo(step->fn, step->operand_first ? y : x, step->operand_first ? x : y);
  }
  StoreQuads(x, memory, &tail->out, places);
}
