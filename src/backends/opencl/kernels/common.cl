// What all kernels share. The host defines TYPE_* with the numbers of DType.
//
// Halves are only ever loaded and stored, which OpenCL 1.2 has without cl_khr_fp16.

#define KERNEL kernel __attribute__((reqd_work_group_size(kGroupSize, 1, 1))) void
// Every kernel starts with these. Its arguments are at `at` in the table.
#define PARAMETERS \
  global char *arena, global const char *constants, global const char *restrict table, int at
#define UNPACK(Type)                               \
  const Memory memory = {arena, constants, table}; \
  global const struct Type *args = (global const struct Type *)(table + at)
#define INLINE static inline __attribute__((always_inline))

// Unlike the built-in functions, these keep NaN.
#define CLAMP(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
#define MaxOrNan(x, y) (isnan(y) || (x) < (y) ? (y) : (x))
#define MinOrNan(x, y) (isnan(y) || (y) < (x) ? (y) : (x))
// Brings a finite number into the range of a half.
#define SATURATE_TO_HALF(x) (isinf(x) ? (x) : CLAMP(x, -65504.0f, 65504.0f))

// The activations that gpu/formulas.h leaves to the device. As macros they take vectors too.
#define HardSigmoid(x, a, b) CLAMP((a) * (x) + (b), 0.0f, 1.0f)
#define Sigmoid(x) (1 / (1 + exp(-(x))))
#define Swish(x, a) ((x) / (1 + exp(-(a) * (x))))
#define Gelu(x) (0.5f * (x) * (1 + erf((x) * M_SQRT1_2_F)))
#define GeluTanh(x) ((x) / (1 + exp(-1.5957691216f * ((x) + 0.044715f * (x) * (x) * (x)))))

typedef struct {
  global char *arena;
  global const char *constants;
  global const char *table;
} Memory;

INLINE global const char *Source(Memory memory, global const struct Address *address) {
  return (address->space == kInArena       ? memory.arena
          : address->space == kInConstants ? memory.constants
                                          : memory.table) +
         address->offset;
}

INLINE global char *Target(Memory memory, global const struct Address *address) {
  return memory.arena + address->offset;
}

// Returns n % divisor, and leaves the quotient in n.
INLINE int Peel(int *n, global const struct Divisor *divisor) {
  const int whole = *n;
  *n = (mul_hi((uint)whole, divisor->multiplier) + whole) >> divisor->shift;
  return whole - *n * divisor->value;
}

INLINE int4 Peel4(int4 *n, global const struct Divisor *divisor) {
  const uint4 whole = as_uint4(*n);
  *n = as_int4((mul_hi(whole, (uint4)divisor->multiplier) + whole) >> divisor->shift);
  return as_int4(whole) - *n * divisor->value;
}

INLINE bool IsWithin(int index, int extent) { return (uint)index < (uint)extent; }

// `at` counts elements. This avoids vload4, which promises no alignment and so becomes four loads;
// on NVIDIA's driver vloada_half4 does too.
INLINE float4 LoadQuad(global const char *start, int at, bool is_half) {
  if (!is_half) return *(global const float4 *)((global const float *)start + at);
  const ushort4 bits = *(global const ushort4 *)((global const ushort *)start + at);
  return vload_half4(0, (const half *)&bits);
}

INLINE float LoadFloat(global const char *start, int at, bool is_half) {
  return is_half ? vload_half(at, (global const half *)start) : ((global const float *)start)[at];
}

INLINE void StoreFloat(float x, global char *start, int at, bool is_half) {
  if (is_half)
    vstore_half(SATURATE_TO_HALF(x), at, (global half *)start);
  else
    ((global float *)start)[at] = x;
}
