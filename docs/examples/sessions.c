/* Serves 10,000 requests a second for two seconds, with a cache of replies and a leak. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char *cache[4000];

static void cache_reply(int request) {
    free(cache[request % 4000]);
    cache[request % 4000] = memset(malloc(4000), 1, 4000);
}

static char *open_session(void) {
    return memset(malloc(40), 1, 40);
}

int main(void) {
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int request = 0; request < 20000; request++) {
        open_session();
        cache_reply(request);
        due.tv_sec += (due.tv_nsec + 100000) / 1000000000;
        due.tv_nsec = (due.tv_nsec + 100000) % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}
