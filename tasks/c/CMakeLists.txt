target_sources(skiff_tasks_objects PRIVATE boundary.cc pictures.cc pipelines.cc results.cc)
