#pragma once

// The library is built with hidden symbols; this marks what users may link against.
#ifdef JUNCO_STATIC
#define JUNCO_API
#else
#define JUNCO_API __attribute__((visibility("default")))
#endif
