# Skiff under other people's programs, in the environment that scripts/test --full makes.
foreach(suite bundle hub ocr predict ray suites tensorrt torch wheel)
  add_pytest(clients.${suite} test_${suite}.py)
  set_tests_properties(clients.${suite} PROPERTIES LABELS full PROCESSORS 2 TIMEOUT 1800)
endforeach()
set_tests_properties(clients.wheel PROPERTIES TIMEOUT 3600)  # It compiles Skiff three times.
