#include "stoker/base/version.h"

std::string_view stoker::version() { return STOKER_VERSION; }
