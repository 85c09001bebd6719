add_pytest(differential .)
set_tests_properties(differential PROPERTIES LABELS paddle)
use_devices(differential)
