/* Counts how often each call stack reaches a line, from inside a C or C++ program.
 *
 * Link with libproftally_calls.a or libproftally_calls.so. With -DPROFTALLY_CALLS=0,
 * PROFTALLY_COUNT compiles to nothing and needs no library.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef PROFTALLY_CALLS_H
#define PROFTALLY_CALLS_H

#include <stddef.h>
#include <stdio.h>

#ifndef PROFTALLY_CALLS
#define PROFTALLY_CALLS 1
#endif

/* PROFTALLY_COUNT(category [, name [, second_name]]);
 *
 * Counts the current stack under a category and up to two names. The strings are copied; a null or
 * empty name is none. It is thread-safe and keeps errno, but is not for signal handlers. Where
 * counting is off, the arguments are checked but not evaluated.
 */
#define PROFTALLY_COUNT(...) PROFTALLY_COUNT_(__VA_ARGS__, NULL, NULL, NULL)

#if PROFTALLY_CALLS
/* As a tail call it would take the counting function's own frame off the stack. */
#define PROFTALLY_COUNT_(category, name, second_name, ...) \
    do {                                                   \
        proftally_count(category, name, second_name);      \
        __asm__ __volatile__("");                          \
    } while (0)
#else
#define PROFTALLY_COUNT_(category, name, second_name, ...) \
    ((void)sizeof((proftally_count(category, name, second_name), 0)))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* What PROFTALLY_COUNT calls. */
void proftally_count(const char *category, const char *name, const char *second_name)
    __attribute__((nothrow));

/* The calls of all threads, living and ended, up to one moment. */
typedef struct proftally_snapshot proftally_snapshot;

/* Reads the counts, and the names and lines of their frames. Other threads go on counting.
 * On failure it returns null and sets errno. */
proftally_snapshot *proftally_snapshot_take(void);

/* Frees a snapshot and its strings. Null is allowed. */
void proftally_snapshot_free(proftally_snapshot *snapshot);

/* The categories that were counted in, sorted; null past the last. */
const char *proftally_snapshot_category(const proftally_snapshot *snapshot, size_t index);

/* What is missing from the snapshot, a line each; null past the last. */
const char *proftally_snapshot_warning(const proftally_snapshot *snapshot, size_t index);

/* The writers flush `out` and return 0, or return -1 and set errno. A null snapshot or stream is
 * EINVAL. */

/* Each category's backtraces, the most frequent first. */
int proftally_write_text(const proftally_snapshot *snapshot, FILE *out);

/* A gzipped profile.proto, with a sample type for each category and the names as the labels `name`
 * and `second_name`. */
int proftally_write_pprof(const proftally_snapshot *snapshot, FILE *out);

/* One category as a gperftools CPU profile, which is empty if it had no calls. */
int proftally_write_legacy(const proftally_snapshot *snapshot, const char *category, FILE *out);

#ifdef __cplusplus
}
#endif

#endif
