// The end of each kernel on floats: the epilogue and the store. It takes four quads at a time, so
// that decoding a function, which is the same for all work items, costs little beside the
// arithmetic.

// Where four quads lie in a matrix. A quad of width 0 is not stored, but it is safe to read.
typedef struct {
  int4 rows;
  int4 columns;
  int4 widths;
} Places;

// Returns a work item's four quads. Its neighbours have the adjacent ones.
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
    vstore_half4(SATURATE_TO_HALF(quad), 0, (half *)&bits);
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

// The switches over the fusable functions of one operand and of two are generated from the table.
// An epilogue holds no other function, so neither reaches its last line.
#define IF_UNARY_kUnary(text) text
#define IF_UNARY_kBinary(text)
#define IF_BINARY_kUnary(text)
#define IF_BINARY_kBinary(text) text
#define UNARY_CASE(id, name, form, floats, integers, fusable, half_safe) \
  SKIFF_IF_##fusable(IF_UNARY_##form(case FN_##id: return SKIFF_FLOAT_##id;))
#define BINARY_CASE(id, name, form, floats, integers, fusable, half_safe) \
  SKIFF_IF_##fusable(IF_BINARY_##form(case FN_##id: return SKIFF_FLOAT_##id;))

INLINE float16 OfOne(int fn, float a, float b, float16 x) {
  switch (fn) { SKIFF_FUNCTIONS(UNARY_CASE) }
  return NAN;
}

INLINE float16 OfTwo(int fn, float a, float b, float16 x, float16 y) {
  switch (fn) { SKIFF_FUNCTIONS(BINARY_CASE) }
  return NAN;
}

INLINE void RunEpilogue(float16 x, Memory memory, global const struct EpilogueArgs *epilogue,
                        Places places) {
  global const struct EncodedOp *op = epilogue->ops;
  for (int left = epilogue->op_count; left > 0; --left, ++op) {
    if (op->operand_kind == kNoOperand) {
      x = OfOne(op->fn, op->alpha, op->beta, x);
      continue;
    }
    float16 y = op->scalar;
    if (op->operand_kind == kMatrixOperand) y = LoadQuads(memory, &op->operand, places);
    x = OfTwo(op->fn, op->alpha, op->beta, op->operand_first ? y : x, op->operand_first ? x : y);
  }
  StoreQuads(x, memory, &epilogue->out, places);
}
