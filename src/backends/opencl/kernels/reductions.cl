// Reductions, softmax, LayerNorm and top-k along a line. A team of work items shares each line. Its
// members take the elements in turn, and their results are combined in a fixed order.

typedef struct {
  bool is_live;  // If not, the work item only joins in the barriers.
  int part;
  int member;
  int team_size;
  // The team's members are the work items first_item + i * item_stride of the group.
  int first_item;
  int item_stride;
  int4 offsets;
  // The work item takes every `interval`-th element of the line, from `first` to before `end`.
  int first;
  int end;
  int interval;
  global const char *in;
  int stride;
  bool is_half;
} Line;

// Adjacent work items read adjacent elements: of one line if it is contiguous, else of several.
INLINE Line LineOf(Memory memory, global const struct ReductionArgs *args) {
  const int item = get_local_id(0);
  const int lines_in_group = kGroupSize >> args->team_shift;
  const bool is_contiguous = args->in_stride == 1;
  Line line;
  line.team_size = 1 << args->team_shift;
  line.member = is_contiguous ? item & (line.team_size - 1) : item * line.team_size / kGroupSize;
  line.item_stride = is_contiguous ? 1 : lines_in_group;
  line.first_item = item - line.member * line.item_stride;
  const int group = get_group_id(0);
  const int point = group / args->parts * lines_in_group +
                    (is_contiguous ? item >> args->team_shift : line.first_item);
  line.part = group % args->parts;
  line.is_live = point < args->space.size;
  line.offsets = Locate(&args->space, line.is_live ? point : 0);
  line.first = line.part * line.team_size + line.member;
  line.end = line.is_live ? args->extent : 0;
  line.interval = args->parts * line.team_size;
  line.in = Source(memory, &args->space.arrays[1].start);
  line.stride = args->in_stride;
  line.is_half = args->space.arrays[1].type == TYPE_float16;
  return line;
}

#define FOR_OWN_ELEMENTS(i, line) for (int i = line.first; i < line.end; i += line.interval)

INLINE float Element(Line line, int i) {
  return LoadFloat(line.in, line.offsets.s1 + i * line.stride, line.is_half);
}

INLINE float Neutral(int kind) {
  return kind == kMax ? -INFINITY : kind == kMin ? INFINITY : kind == kProduct;
}

INLINE float Combine(int kind, float x, float y) {
  return kind == kMax       ? MaxOrNan(x, y)
         : kind == kMin     ? MinOrNan(x, y)
         : kind == kProduct ? x * y
                            : x + y;
}

// Gives each member of a team the combination of all their values. Each call needs its own
// `shared`.
INLINE float AcrossTeam(int kind, float own, Line line, local float *shared) {
  shared[get_local_id(0)] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  float all = Neutral(kind);
  for (int member = 0; line.is_live && member < line.team_size; ++member)
    all = Combine(kind, all, shared[line.first_item + member * line.item_stride]);
  return all;
}

INLINE float Reduced(int kind, Line line, local float *shared) {
  float own = Neutral(kind);
#pragma unroll 4
  FOR_OWN_ELEMENTS(i, line) own = Combine(kind, own, Element(line, i));
  return AcrossTeam(kind, own, line, shared);
}

INLINE void Put(float x, Memory memory, global const struct ReductionArgs *args, Line line, int i) {
  global const struct Array *out = args->space.arrays;
  StoreFloat(x, Target(memory, &out->start), line.offsets.s0 + i * args->out_stride,
             out->type == TYPE_float16);
}

KERNEL reduce(PARAMETERS) {
  UNPACK(ReductionArgs);
  local float shared[kGroupSize];
  const Line line = LineOf(memory, args);
  const float all = Reduced(args->kind, line, shared);
  if (line.is_live && line.member == 0) Put(all / args->number, memory, args, line, line.part);
}

KERNEL softmax(PARAMETERS) {
  UNPACK(ReductionArgs);
  local float shared[2][kGroupSize];
  const Line line = LineOf(memory, args);
  const float top = Reduced(kMax, line, shared[0]);
  float sum = 0;
  FOR_OWN_ELEMENTS(i, line) sum += exp(Element(line, i) - top);
  sum = AcrossTeam(kSum, sum, line, shared[1]);
  FOR_OWN_ELEMENTS(i, line) Put(exp(Element(line, i) - top) / sum, memory, args, line, i);
}

KERNEL layer_norm(PARAMETERS) {
  UNPACK(ReductionArgs);
  local float shared[2][kGroupSize];
  const Line line = LineOf(memory, args);
  const float mean = Reduced(kSum, line, shared[0]) / args->extent;
  float squares = 0;
  FOR_OWN_ELEMENTS(i, line) {
    const float difference = Element(line, i) - mean;
    squares += difference * difference;
  }
  const float variance = AcrossTeam(kSum, squares, line, shared[1]) / args->extent;
  const float factor = 1 / sqrt(variance + args->number);
  FOR_OWN_ELEMENTS(i, line) Put((Element(line, i) - mean) * factor, memory, args, line, i);
}

// Returns the index of the better of two elements. A tie goes to the first, and NaN is the largest
// value.
INLINE int Better(int kind, Line line, int i, int j) {
  const float x = Element(line, min(i, j));
  const float y = Element(line, max(i, j));
  const float above = kind == kMax ? y : x;
  const float below = kind == kMax ? x : y;
  return above > below || (isnan(above) && !isnan(below)) ? max(i, j) : min(i, j);
}

KERNEL top1(PARAMETERS) {
  UNPACK(ReductionArgs);
  local int shared[kGroupSize];
  const Line line = LineOf(memory, args);
  int index = 0;
  FOR_OWN_ELEMENTS(i, line) index = Better(args->kind, line, index, i);
  shared[get_local_id(0)] = index;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!line.is_live || line.member != 0) return;
  for (int member = 1; member < line.team_size; ++member)
    index = Better(args->kind, line, index, shared[line.first_item + member * line.item_stride]);
  Put(Element(line, index), memory, args, line, 0);
  WriteInteger(index, memory, args->space.arrays + 2, line.offsets.s2);
}

// A work item counts the elements that are better than its own, which gives its place, and gives up
// at k. It looks outwards, so that it soon finds them in a sorted line too.
KERNEL top_k(PARAMETERS) {
  UNPACK(TopKArgs);
  const int point = get_global_id(0) / args->extent;
  const int own = get_global_id(0) % args->extent;
  if (point >= args->space.size) return;
  global const struct Array *arrays = args->space.arrays;
  const Line line = {.offsets = Locate(&args->space, point),
                     .in = Source(memory, &arrays[1].start),
                     .stride = args->in_stride,
                     .is_half = arrays[1].type == TYPE_float16};
  const int last = args->extent - 1;
  int place = 0;
  for (int distance = 1; distance <= max(own, last - own) && place < args->k; distance += 4) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int other = i < 4 ? own - distance - i : own + distance + i - 4;
      place += Better(args->kind, line, own, clamp(other, 0, last)) == other;
    }
  }
  if (place >= args->k) return;
  StoreFloat(Element(line, own), Target(memory, &arrays->start),
             line.offsets.s0 + place * args->values_stride, arrays->type == TYPE_float16);
  WriteInteger(own, memory, arrays + 2, line.offsets.s2 + place * args->indices_stride);
}
