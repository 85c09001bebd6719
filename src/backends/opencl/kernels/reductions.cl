// Reductions along a line. The lanes that share one take its elements in turn, and their results
// are combined in a fixed order.

typedef struct {
  bool is_live;  // If not, the work item only joins in the barriers.
  int part;
  int lane;
  int lanes;
  int first_item;  // Of the group, and the distance to the next lane's.
  int item_step;
  int4 offsets;
  // The work item's elements, of those at `in`.
  int first;
  int end;
  int step;
  global const char *in;
  int stride;
  bool is_half;
} Line;

// Adjacent work items read adjacent elements: of one line if it is contiguous, else of several.
INLINE Line LineOf(Memory memory, global const struct LinesArgs *args) {
  const int item = get_local_id(0);
  const int lines_in_group = kGroupSize >> args->lane_shift;
  const bool is_contiguous = args->in_stride == 1;
  Line line;
  line.lanes = 1 << args->lane_shift;
  line.lane = is_contiguous ? item & (line.lanes - 1) : item * line.lanes / kGroupSize;
  line.item_step = is_contiguous ? 1 : lines_in_group;
  line.first_item = item - line.lane * line.item_step;
  const int group = get_group_id(0);
  const int point = group / args->parts * lines_in_group +
                    (is_contiguous ? item >> args->lane_shift : line.first_item);
  line.part = group % args->parts;
  line.is_live = point < args->space.size;
  line.offsets = Locate(&args->space, line.is_live ? point : 0);
  line.first = line.part * line.lanes + line.lane;
  line.end = line.is_live ? args->extent : 0;
  line.step = args->parts * line.lanes;
  line.in = Source(memory, &args->space.arrays[1].start);
  line.stride = args->in_stride;
  line.is_half = args->space.arrays[1].type == TYPE_float16;
  return line;
}

#define FOR_OWN_ELEMENTS(i, line) for (int i = line.first; i < line.end; i += line.step)

INLINE float Element(Line line, int i) {
  return LoadFloat(line.in, line.offsets.s1 + i * line.stride, line.is_half);
}

INLINE float Neutral(int kind) {
  return kind == kMax ? -INFINITY : kind == kMin ? INFINITY : kind == kProduct;
}

INLINE float Combine(int kind, float x, float y) {
  return kind == kMax ? MAXIMUM(x, y) : kind == kMin ? MINIMUM(x, y) : kind == kProduct ? x * y : x + y;
}

// Gives each lane the combination of all lanes' values. Each call needs its own `shared`.
INLINE float AcrossLanes(int kind, float own, Line line, local float *shared) {
  shared[get_local_id(0)] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  float all = Neutral(kind);
  for (int lane = 0; line.is_live && lane < line.lanes; ++lane)
    all = Combine(kind, all, shared[line.first_item + lane * line.item_step]);
  return all;
}

INLINE float Reduced(int kind, Line line, local float *shared) {
  float own = Neutral(kind);
#pragma unroll 4
  FOR_OWN_ELEMENTS(i, line) own = Combine(kind, own, Element(line, i));
  return AcrossLanes(kind, own, line, shared);
}

INLINE void Put(float x, Memory memory, global const struct LinesArgs *args, Line line, int i) {
  global const struct Array *out = args->space.arrays;
  StoreFloat(x, Target(memory, &out->start), line.offsets.s0 + i * args->out_stride,
             out->type == TYPE_float16);
}

KERNEL reduce(PARAMETERS) {
  UNPACK(LinesArgs);
  local float shared[kGroupSize];
  const Line line = LineOf(memory, args);
  const float all = Reduced(args->kind, line, shared);
  if (line.is_live && line.lane == 0) Put(all * args->number, memory, args, line, line.part);
}

KERNEL softmax(PARAMETERS) {
  UNPACK(LinesArgs);
  local float shared[2][kGroupSize];
  const Line line = LineOf(memory, args);
  const float top = Reduced(kMax, line, shared[0]);
  float sum = 0;
  FOR_OWN_ELEMENTS(i, line) sum += exp(Element(line, i) - top);
  sum = AcrossLanes(kSum, sum, line, shared[1]);
  FOR_OWN_ELEMENTS(i, line) Put(exp(Element(line, i) - top) / sum, memory, args, line, i);
}

KERNEL standardize(PARAMETERS) {
  UNPACK(LinesArgs);
  local float shared[2][kGroupSize];
  const Line line = LineOf(memory, args);
  const float mean = Reduced(kSum, line, shared[0]) / args->extent;
  float squares = 0;
  FOR_OWN_ELEMENTS(i, line) {
    const float difference = Element(line, i) - mean;
    squares += difference * difference;
  }
  const float variance = AcrossLanes(kSum, squares, line, shared[1]) / args->extent;
  const float factor = 1 / sqrt(variance + args->number);
  FOR_OWN_ELEMENTS(i, line) Put((Element(line, i) - mean) * factor, memory, args, line, i);
}

// Ties keep their order, and NaN is the largest value.
INLINE int Better(int kind, Line line, int i, int j) {
  const float x = Element(line, min(i, j));
  const float y = Element(line, max(i, j));
  const float above = kind == kMax ? y : x;
  const float below = kind == kMax ? x : y;
  return above > below || (isnan(above) && !isnan(below)) ? max(i, j) : min(i, j);
}

KERNEL best(PARAMETERS) {
  UNPACK(LinesArgs);
  local int shared[kGroupSize];
  const Line line = LineOf(memory, args);
  int index = 0;
  FOR_OWN_ELEMENTS(i, line) index = Better(args->kind, line, index, i);
  shared[get_local_id(0)] = index;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!line.is_live || line.lane != 0) return;
  for (int lane = 1; lane < line.lanes; ++lane)
    index = Better(args->kind, line, index, shared[line.first_item + lane * line.item_step]);
  Put(Element(line, index), memory, args, line, 0);
  WriteInteger(index, memory, args->space.arrays + 2, line.offsets.s2);
}
