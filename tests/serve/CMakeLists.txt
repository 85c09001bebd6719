add_pytest(serve -m "not long" .)
# Other people's clients, and a browser.
add_pytest(serve.clients -m long .)
set_tests_properties(serve.clients PROPERTIES LABELS full TIMEOUT 900)
set_property(TEST serve serve.clients APPEND PROPERTY
  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR})
