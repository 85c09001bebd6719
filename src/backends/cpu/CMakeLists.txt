target_sources(skiff_core PRIVATE
  backend.cc host.cc
  exec/bands.cc exec/bf16_storage.cc exec/epilogue.cc exec/executable.cc exec/kernel.cc
  exec/operand.cc exec/overwrites.cc exec/weight_store.cc
  gemm/format.cc gemm/formats/bf16.cc gemm/formats/digits.cc gemm/formats/floats.cc
  gemm/formats/scaled.cc gemm/formats/unit_length.cc
  gemm/im2col.cc gemm/layer_weights.cc gemm/packed_matrix.cc
  gemm/weight_survey.cc gemm/work_grid.cc
  int8/depthwise.cc int8/epilogue.cc int8/linear.cc int8/matrix.cc int8/plan.cc int8/rows.cc
  int8/storage.cc
  ops/argmax.cc ops/best_class.cc ops/attention.cc ops/batched_gemm.cc ops/computed_conv.cc ops/copy.cc
  ops/depthwise.cc ops/direct.cc
  ops/fallback.cc ops/gather.cc ops/image.cc ops/index_map.cc ops/linear.cc ops/lookup.cc
  ops/map.cc ops/reduce.cc
  ops/nms.cc ops/points.cc ops/regions.cc ops/sampling.cc
  ops/winograd.cc ops/winograd_guard.cc ops/winograd_plan.cc)
# These leave their loops to the compiler's vectoriser.
set_source_files_properties(ops/index_map.cc ops/nms.cc
  TARGET_DIRECTORY skiff_core PROPERTIES COMPILE_OPTIONS -O3)

# Compiles the vector kernels for one instruction set, into a namespace of that name.
function(skiff_add_kernels isa)
  add_library(skiff_kernels_${isa} OBJECT kernels/depthwise.cc kernels/elementwise.cc kernels/gemm.cc
    kernels/reductions.cc kernels/scaling.cc kernels/table.cc kernels/winograd.cc)
  target_include_directories(skiff_kernels_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(skiff_kernels_${isa} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(skiff_kernels_${isa} PRIVATE
    SKIFF_ISA=${isa} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  target_compile_options(skiff_kernels_${isa} PRIVATE -O2 ${gnu_flag}-fno-math-errno ${ARGN})
  target_sources(skiff_core INTERFACE $<TARGET_OBJECTS:skiff_kernels_${isa}>)
endfunction()

set(int8_kernels kernels/int8/depthwise.cc kernels/int8/gemm.cc kernels/int8/rows.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  skiff_add_kernels(avx512 -march=skylake-avx512 -mtune=generic)
  target_sources(skiff_kernels_avx512 PRIVATE kernels/amx.cc kernels/bf16.cc kernels/bf16_storage.cc
    kernels/digits.cc kernels/int8/amx.cc ${int8_kernels})
  skiff_add_kernels(avx2 -march=haswell -mprfchw -mtune=generic)
  target_sources(skiff_kernels_avx2 PRIVATE ${int8_kernels})
  skiff_add_kernels(sse4 -march=nehalem -mtune=generic)
  skiff_add_kernels(baseline)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway asks for the crypto extension, but no kernel has such an instruction.
  skiff_add_kernels(neon -march=armv8-a+crypto)
  target_sources(skiff_kernels_neon PRIVATE kernels/bf16.cc kernels/bf16_storage.cc ${int8_kernels})
else()
  message(FATAL_ERROR "Skiff runs on x86-64 and aarch64, not on ${CMAKE_SYSTEM_PROCESSOR}")
endif()
