set(sources
  activations.cc arithmetic.cc boxes.cc control_flow.cc convolutions.cc creation.cc einsum.cc
  expr.cc folding.cc fused.cc image.cc import.cc indexing.cc indices.cc math.cc normalization.cc
  op.cc ordering.cc products.cc quantization.cc recurrent.cc reductions.cc regions.cc resampling.cc
  rule.cc scope.cc sequences.cc shaping.cc slicing.cc subgraph.cc suppression.cc tensor_array.cc
  usage.cc windows.cc)
target_sources(skiff_core PRIVATE ${sources})
# Each function runs once for each operator of a model: size counts for more than speed.
set_source_files_properties(${sources} TARGET_DIRECTORY skiff_core PROPERTIES COMPILE_OPTIONS -Os)
