target_sources(skiff_core PRIVATE
  arena_plan.cc backend.cc control_flow.cc device_module.cc gpu_module.cc layout.cc loop_states.cc
  custom.cc plan.cc random.cc reference_backend.cc)
