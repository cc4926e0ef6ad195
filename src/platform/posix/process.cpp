#include <unistd.h>

#include "junco/fork.h"

// Not in fork.cpp, whose state must exist only once: modules link their own copy of this function.
int junco::process_id() { return getpid(); }
