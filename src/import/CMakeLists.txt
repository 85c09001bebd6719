target_sources(skiff_core PRIVATE
  activations.cc arithmetic.cc convolutions.cc creation.cc detection.cc expr.cc image.cc import.cc
  indexing.cc normalization.cc op.cc products.cc reductions.cc resampling.cc rule.cc scope.cc
  shaping.cc slicing.cc)
