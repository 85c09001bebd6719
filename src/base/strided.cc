#include "base/strided.h"

#include "base/dtype.h"

namespace skiff {

void CopyRows(const StridedLoops<2>& loops, int64_t begin, int64_t end, size_t element_size,
              const void* source, void* target) {
  VisitSize(element_size, [&]<typename T>(T) {
    const int64_t count = loops.row().extent;
    const int64_t source_step = loops.row().strides[0];
    const int64_t target_step = loops.row().strides[1];
    loops.ForRows(begin, end, [&](const auto& at) {
      const T* from = static_cast<const T*>(source) + at[0];
      T* to = static_cast<T*>(target) + at[1];
      if (source_step == 1 && target_step == 1) {
        std::copy_n(from, count, to);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * target_step] = from[i * source_step];
      }
    });
  });
}

}  // namespace skiff
