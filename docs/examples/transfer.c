/* Two transfers take the same two locks in opposite orders, and deadlock. */
#include <pthread.h>
#include <unistd.h>

pthread_mutex_t savings, checking;
static _Atomic int started;

__attribute__((noinline)) static void transfer(pthread_mutex_t *from, pthread_mutex_t *to) {
    pthread_mutex_lock(from);
    started++;
    while (started < 2) usleep(1000); /* Makes the unlucky timing certain. */
    pthread_mutex_lock(to);
    pthread_mutex_unlock(to);
    pthread_mutex_unlock(from);
}

static void *refund(void *unused) {
    transfer(&checking, &savings);
    return unused;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, refund, NULL);
    transfer(&savings, &checking);
    pthread_join(other, NULL);
}
