target_sources(skiff_tasks_objects PRIVATE
  boxes.cc characters.cc ctc.cc detector.cc geometry.cc ocr.cc orientation.cc reading_order.cc
  recognizer.cc stage.cc)
