target_sources(skiff_core PRIVATE arena_plan.cc backend.cc plan.cc reference_backend.cc)
