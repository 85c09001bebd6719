target_sources(skiff_core PRIVATE
  activations.cc affine.cc attention.cc codings.cc control_flow.cc deformable_attention.cc
  epilogues.cc int8_layers.cc linear_layers.cc order.cc passes.cc patterns.cc quantization.cc
  reshapes.cc rewrite.cc siblings.cc slices.cc transposes.cc upsampling.cc)
