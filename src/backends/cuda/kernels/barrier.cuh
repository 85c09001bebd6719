// Hopper's mbarriers, which count arriving threads and bytes, and the TMA and cluster copies that
// signal one when they end.
#pragma once

#include <cuda.h>

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {

class Barrier {
 public:
  static constexpr int kBytes = 8;

  __device__ explicit Barrier(uint32_t address) : address_(address) {}
  __device__ uint32_t address() const { return address_; }

#if SKIFF_HOPPER
  __device__ void Init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_), "r"(arrivals)
                 : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __device__ void Arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_) : "memory");
  }
  __device__ void ArriveExpecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_),
                 "r"(bytes)
                 : "memory");
  }
  // Waits until the barrier's phase with this parity is over.
  __device__ void Wait(int parity) const {
    asm volatile(
        "{ .reg .pred over;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
        "@!over bra again; }" ::"r"(address_),
        "r"(parity)
        : "memory");
  }
#endif

 private:
  uint32_t address_;
};

#if SKIFF_HOPPER

__device__ inline void SyncCluster() {
  asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

// These use one of the block's named barriers, for `threads` of its threads. The second does not
// wait.
__device__ inline void SyncSome(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
__device__ inline void ArriveAtSome(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Makes this thread's writes to shared memory visible to TMA and to the tensor cores.
__device__ inline void PublishSharedWrites() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Returns the address of the same place in the shared memory of the cluster's block `rank`.
__device__ inline uint32_t InBlock(int rank, uint32_t address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Sends four words to the shared memory of a block of the cluster.
template <typename Word>
__device__ void Send(uint32_t to, const Word* words, Barrier barrier) {
  const auto* x = reinterpret_cast<const uint32_t*>(words);
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(to),
      "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(barrier.address())
      : "memory");
}

__device__ inline void TmaLoadBytes(uint32_t to, const void* from, int bytes, Barrier barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(barrier.address())
      : "memory");
}

__device__ inline void TmaPrefetchBytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

__device__ inline void TmaLoadTile(uint32_t to, const CUtensorMap& map, int column, int row,
                                   int group, Barrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
      "[%1, {%2, %3, %4}], [%5];" ::"r"(to),
      "l"(&map), "r"(column), "r"(row), "r"(group), "r"(barrier.address())
      : "memory");
}

__device__ inline void TmaPrefetchTile(const CUtensorMap& map, int column, int row) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(column), "r"(row), "r"(0));
}

__device__ inline void TmaStoreTile(const CUtensorMap& map, int column, int row, uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
      "r"(column), "r"(row), "r"(0), "r"(from)
      : "memory");
}
__device__ inline void CommitTmaStores() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}
// The first waits only until this thread's stores have read their shared memory.
__device__ inline void AwaitTmaStoreSources() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}
__device__ inline void AwaitTmaStores() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

// Loads one tap of successive windows, in TMA's im2col mode. The first window has its corner at
// `x`, `y` of `image`.
__device__ inline void TmaLoadIm2col(uint32_t to, const CUtensorMap& map, int channel, int x, int y,
                                     int image, uint16_t tap_x, uint16_t tap_y, Barrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
      "[%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(barrier.address()), "h"(tap_x),
      "h"(tap_y)
      : "memory");
}

#endif

}  // namespace skiff::cuda
