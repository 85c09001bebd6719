// infrt_test includes this, and uses only the checks of glog.
#pragma once

#include <glog/logging.h>
