target_sources(skiff_tasks_objects PRIVATE answers.cc picture_samples.cc selection.cc)
