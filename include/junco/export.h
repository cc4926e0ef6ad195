#pragma once

// The library is built with hidden symbols; this marks what users may link against.
#define JUNCO_API __attribute__((visibility("default")))
