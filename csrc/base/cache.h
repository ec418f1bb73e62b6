// The on-disk cache of compiled code. It is disposable, so no failure here is an error: a bad
// entry is a miss, and an entry that cannot be written is dropped. Safe from any thread.
#ifndef MC_BASE_CACHE_H
#define MC_BASE_CACHE_H

#include "base/digest.h"
#include "base/text.h"

// Fills an empty `payload` if the entry exists and verifies.
bool mc_cache_load(const mc_digest *key, mc_text *payload);
void mc_cache_store(const mc_digest *key, const void *payload, size_t size);

#endif
