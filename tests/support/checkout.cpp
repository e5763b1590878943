#include "tests/support/checkout.h"

std::filesystem::path stoker::test::checkout() { return STOKER_SOURCE_DIR; }
