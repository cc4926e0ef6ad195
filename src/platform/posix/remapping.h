#pragma once

// What a `MappedFile` needs beyond POSIX.

#include <sys/stat.h>

#include <cstddef>

namespace junco {

/// Makes any process that opens the file for writing wait until `end_read_lease`. False if the system will not.
bool take_read_lease(int descriptor);
void end_read_lease(int descriptor);

/// Faults in pages that are about to be written, if the system can do that more quickly than one by one.
void populate_pages(void* pages, size_t size);

/// Moves pages over those at `to`, atomically for threads that are reading there. On failure it sets `errno`.
bool move_pages(void* from, size_t size, void* to);

timespec modification_time(const struct stat& file);

}  // namespace junco
