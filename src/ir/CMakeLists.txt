target_sources(skiff_core PRIVATE
  axis_groups.cc builder.cc constant_ids.cc conv_transpose.cc dim.cc graph.cc ops.cc
  quantization.cc rows.cc shape_rules.cc tracked_extents.cc)
