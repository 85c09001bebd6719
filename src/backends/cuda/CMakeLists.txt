# libskiff_cuda.so, which libskiff loads when a GPU is asked for. It needs only the driver.

skiff_add_module(skiff_cuda
  backend.cc chains.cc device.cc epilogue.cc gemm.cc helper_thread.cc lower.cc module.cc operand.cc
  loop.cc loop_program.cc loop_tasks.cc movement.cc partition.cc rounds.cc rounds_plan.cc
  reductions.cc routines.cc sort.cc step.cc tiling.cc transfer.cc workspace.cc
  kernels/gemm_staged.cu kernels/stem.cu
  kernels/attention.cu kernels/elementwise.cu kernels/first_layer.cu kernels/tensor_map.cc
  kernels/reductions.cu kernels/movement.cu kernels/nms.cu kernels/gemm.cu kernels/queue.cc
  kernels/gemm_tma.cu kernels/regions.cu kernels/routines.cu kernels/sort.cu kernels/windows.cu
  kernels/pictures.cu kernels/depthwise.cu kernels/gemm_patch.cu kernels/gemm_thin.cu kernels/loop.cu
  kernels/excite.cu kernels/points.cu kernels/separable.cu)
target_link_libraries(skiff_cuda PRIVATE CUDA::cudart_static)
target_compile_options(skiff_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>")
set_target_properties(skiff_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
