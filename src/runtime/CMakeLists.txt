target_sources(skiff_core PRIVATE
  arena_plan.cc backend.cc chain.cc control_flow.cc device_module.cc gpu_module.cc layout.cc
  operand.cc plan.cc rearrangements.cc reference_backend.cc schedule.cc storage_types.cc)
