/* Four workers fetch records into a shared cache. Build with -DFIXED for the cure. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 4, RECORDS = 200 };

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static long cache[RECORDS];

/* Stands for a disk or a network. */
static long fetch(int record) {
    usleep(1000);
    return record * 7L;
}

__attribute__((noinline)) static void fill(int record) {
#ifdef FIXED
    long value = fetch(record);
    pthread_mutex_lock(&cache_lock);
    cache[record] = value;
#else
    pthread_mutex_lock(&cache_lock);
    cache[record] = fetch(record);
#endif
    pthread_mutex_unlock(&cache_lock);
    usleep(100);
}

static void *work(void *first) {
    pthread_setname_np(pthread_self(), "worker");
    for (int record = (long)first; record < RECORDS; record += WORKERS) fill(record);
    return NULL;
}

int main(void) {
    pthread_t workers[WORKERS];
    for (long i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, (void *)i);
    for (long i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
    printf("the last record is %ld\n", cache[RECORDS - 1]);
}
