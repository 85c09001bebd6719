set(sources
  assumptions.cc best_class.cc buffers.cc constant_slices.cc custom.cc
  expr.cc folding.cc folding_cost.cc import.cc op.cc rule.cc scope.cc subgraph.cc usage.cc
  ops/activations.cc ops/arithmetic.cc ops/boxes.cc ops/control_flow.cc ops/convolutions.cc
  ops/creation.cc ops/einsum.cc ops/fused.cc ops/image.cc ops/indexing.cc ops/indices.cc ops/math.cc
  ops/matmul.cc ops/nms.cc ops/normalization.cc ops/ordering.cc ops/quantization.cc ops/recurrent.cc
  ops/reductions.cc ops/regions.cc ops/resampling.cc ops/sequences.cc ops/shaping.cc ops/slicing.cc
  ops/tensor_array.cc ops/windows.cc
  ops/complex_numbers.cc ops/fourier.cc ops/linear_algebra.cc ops/losses.cc ops/randomness.cc
  ops/rearrangements.cc ops/segments.cc ops/special_functions.cc ops/statistics.cc
  ops/transformers.cc ops/wide_filters.cc unread.cc)
target_sources(skiff_core PRIVATE ${sources})
# Each function runs once for each operator of a model, so size counts for more than speed.
set_source_files_properties(${sources} TARGET_DIRECTORY skiff_core PROPERTIES COMPILE_OPTIONS -Os)
