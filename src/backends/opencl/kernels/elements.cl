// The kernels with one work item for each element, of any type and with any strides.

// Returns the offset of a point in each of the four arrays.
INLINE int4 Locate(global const struct Space *space, int point) {
  global const struct Array *arrays = space->arrays;
  int4 at = 0;
  for (int axis = 0; axis < space->rank; ++axis) {
    at += Peel(&point, &space->extents[axis]) *
          (int4)(arrays[0].strides[axis], arrays[1].strides[axis], arrays[2].strides[axis],
                 arrays[3].strides[axis]);
  }
  return at;
}

INLINE bool HoldsFloats(global const struct Array *array) {
  return array->type == TYPE_float32 || array->type == TYPE_float16;
}

INLINE float ReadFloat(Memory memory, global const struct Array *array, int at) {
  return LoadFloat(Source(memory, &array->start), at, array->type == TYPE_float16);
}

INLINE long ReadInteger(Memory memory, global const struct Array *array, int at) {
  global const char *start = Source(memory, &array->start);
  switch (array->type) {
    case TYPE_int64:
      return ((global const long *)start)[at];
    case TYPE_int32:
      return ((global const int *)start)[at];
    case TYPE_int8:
      return start[at];
    case TYPE_uint8:
      return (uchar)start[at];
    default:
      return start[at] != 0;
  }
}

INLINE void WriteInteger(long x, Memory memory, global const struct Array *array, int at) {
  global char *start = Target(memory, &array->start);
  if (HoldsFloats(array))
    StoreFloat(x, start, at, array->type == TYPE_float16);
  else if (array->type == TYPE_int64)
    ((global long *)start)[at] = x;
  else if (array->type == TYPE_int32)
    ((global int *)start)[at] = x;
  else
    start[at] = array->type == TYPE_bool ? x != 0 : x;
}

// Converts as ConvertElement does: it saturates, and NaN gives the lowest integer.
INLINE long ToInteger(float x, int type) {
  if (type == TYPE_bool) return x != 0;
  if (type == TYPE_int64) return !(x > -0x1p63f) ? LONG_MIN : x >= 0x1p63f ? LONG_MAX : (long)x;
  return !(x > -0x1p31f) ? INT_MIN : x >= 0x1p31f ? INT_MAX : (int)x;
}

INLINE void WriteFloat(float x, Memory memory, global const struct Array *array, int at) {
  if (HoldsFloats(array))
    StoreFloat(x, Target(memory, &array->start), at, array->type == TYPE_float16);
  else
    WriteInteger(ToInteger(x, array->type), memory, array, at);
}

// Copies an element from one of the space's operands to its result, and converts its type.
INLINE void Move(Memory memory, global const struct Space *space, int operand, int from, int to) {
  global const struct Array *source = space->arrays + operand;
  if (HoldsFloats(source))
    WriteFloat(ReadFloat(memory, source, from), memory, space->arrays, to);
  else
    WriteInteger(ReadInteger(memory, source, from), memory, space->arrays, to);
}

// Records a fault for the host. If several work items report one, the first wins.
INLINE void Report(Memory memory, global const struct FaultSink *sink, long index, int extent) {
  global struct Fault *fault = (global struct Fault *)Target(memory, &sink->fault);
  if (atomic_cmpxchg(&fault->task, 0, sink->task) != 0) return;
  fault->extent = extent;
  fault->index_low = index;
  fault->index_high = index >> 32;
}

// With no operand this writes each element's index, with one it converts, and with three it
// selects.
KERNEL copy(PARAMETERS) {
  UNPACK(FunctionArgs);
  global const struct Space *space = &args->space;
  const int point = get_global_id(0);
  if (point >= space->size) return;
  const int4 offsets = Locate(space, point);
  if (args->arity == 0) {
    WriteInteger(point, memory, space->arrays, offsets.s0);
    return;
  }
  int operand = 1;
  if (args->arity == 3) operand = ReadInteger(memory, space->arrays + 1, offsets.s1) != 0 ? 2 : 3;
  Move(memory, space, operand, operand == 1 ? offsets.s1 : operand == 2 ? offsets.s2 : offsets.s3,
       offsets.s0);
}

KERNEL gather(PARAMETERS) {
  UNPACK(GatherArgs);
  global const struct Space *space = &args->space;
  if (get_global_id(0) >= space->size) return;
  const int4 offsets = Locate(space, get_global_id(0));
  const long index = ReadInteger(memory, space->arrays + 2, offsets.s2);
  if (index >= -args->extent && index < args->extent) {
    const int place = index < 0 ? index + args->extent : index;
    Move(memory, space, 1, offsets.s1 + place * args->stride, offsets.s0);
  } else {
    Report(memory, &args->sink, index, args->extent);
  }
}

KERNEL pad(PARAMETERS) {
  UNPACK(PadArgs);
  global const struct Space *space = &args->space;
  int point = get_global_id(0);
  if (point >= space->size) return;
  int from = 0, to = 0;
  bool is_inside = true;
  for (int axis = 0; axis < space->rank; ++axis) {
    int i = Peel(&point, &space->extents[axis]);
    to += i * space->arrays[0].strides[axis];
    i -= args->before[axis];
    const int extent = args->input_extents[axis];
    if (!IsWithin(i, extent) && extent > 0) {
      if (args->mode == kPadReflect) i = i < 0 ? -i : 2 * (extent - 1) - i;
      if (args->mode == kPadReplicate) i = i < 0 ? 0 : extent - 1;
      if (args->mode == kPadCircular) i = (i % extent + extent) % extent;
    }
    is_inside = is_inside && IsWithin(i, extent);
    if (is_inside) from += i * space->arrays[1].strides[axis];
  }
  Move(memory, space, is_inside ? 1 : 2, is_inside ? from : 0, to);
}

KERNEL apply(PARAMETERS) {
  UNPACK(FunctionArgs);
  global const struct Array *arrays = args->space.arrays;
  if (get_global_id(0) >= args->space.size) return;
  const int4 offsets = Locate(&args->space, get_global_id(0));
  const bool has_two = args->arity == 2;
  if (HoldsFloats(arrays + 1)) {
    const float x = ReadFloat(memory, arrays + 1, offsets.s1);
    const float y = has_two ? ReadFloat(memory, arrays + 2, offsets.s2) : 0;
    WriteFloat(OnFloats(args->fn, args->alpha, args->beta, x, y), memory, arrays, offsets.s0);
  } else {
    const long x = ReadInteger(memory, arrays + 1, offsets.s1);
    const long y = has_two ? ReadInteger(memory, arrays + 2, offsets.s2) : 0;
    bool divided_by_zero = false;
    const long result = OnIntegers(args->fn, ToInteger(args->alpha, TYPE_int64),
                                   ToInteger(args->beta, TYPE_int64), x, y, &divided_by_zero);
    if (divided_by_zero) Report(memory, &args->sink, 0, -1);
    WriteInteger(result, memory, arrays, offsets.s0);
  }
}

// `place` is the image, the group, the query and the channel.
INLINE float SumOfLevel(Memory memory, global const struct PointsLevel *level, int4 place) {
  global const struct Array *images = level->arrays;
  const int start =
      place.s0 * images->strides[0] + place.s1 * images->strides[1] + place.s3 * images->strides[4];
  float sum = 0;
  for (int point = 0; point < level->points; ++point) {
    float of_point[3];
    for (int i = 0; i < 3; ++i) {
      global const struct Array *array = level->arrays + 1 + i;
      of_point[i] = ReadFloat(memory, array,
                              place.s0 * array->strides[0] + place.s1 * array->strides[1] +
                                  place.s2 * array->strides[2] + point * array->strides[3]);
    }
    const float2 position = (float2)(of_point[0], of_point[1]);
    const float2 low = floor(position), past = position - low;
    float sample = 0;
    for (int i = 0; i < 4; ++i) {
      const float y = low.s0 + i / 2, x = low.s1 + i % 2;
      if (!(y >= 0 && y < level->height && x >= 0 && x < level->width)) continue;
      const int at = start + (int)y * images->strides[2] + (int)x * images->strides[3];
      sample += (i / 2 ? past.s0 : 1 - past.s0) * (i % 2 ? past.s1 : 1 - past.s1) *
                ReadFloat(memory, images, at);
    }
    sum += of_point[2] * sample;
  }
  return sum;
}

KERNEL sample_points(PARAMETERS) {
  UNPACK(SamplePointsArgs);
  int image = get_global_id(0);
  if (image >= args->size) return;
  const int channel = Peel(&image, &args->extents[3]);
  const int group = Peel(&image, &args->extents[2]);
  const int query = Peel(&image, &args->extents[1]);
  float sum = 0;
  for (int i = 0; i < args->level_count; ++i)
    sum += SumOfLevel(memory, args->levels + i, (int4)(image, group, query, channel));
  global const int *strides = args->out.strides;
  WriteFloat(sum, memory, &args->out,
             image * strides[0] + query * strides[1] + group * strides[2] + channel * strides[3]);
}
