// Asks a slow server for 20 prices, one after another, while a pool of workers has nothing to do.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static sem_t jobs;

static void *work(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    while (sem_wait(&jobs) == 0) {}
    return unused;
}

// The server stands for another machine, and takes 30 ms for each answer.
static void serve(int listener) {
    int client = accept(listener, NULL, NULL), item;
    while (read(client, &item, sizeof item) > 0) {
        usleep(30000);
        if (write(client, &item, sizeof item) < 0) break;
    }
    _exit(0);
}

__attribute__((noinline)) static int ask_price(int server, int item) {
    if (write(server, &item, sizeof item) < 0) return 0;
    return read(server, &item, sizeof item) > 0 ? item : 0;
}

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *where = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, where, size) || listen(listener, 1) || getsockname(listener, where, &size))
        return 1;
    if (fork() == 0) serve(listener);

    pthread_t worker;
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < 16; i++) pthread_create(&worker, NULL, work, NULL);
    int server = socket(AF_INET, SOCK_STREAM, 0), total = 0;
    if (connect(server, where, size)) return 1;
    for (int item = 1; item <= 20; item++) total += ask_price(server, item);
    printf("the total is %d\n", total);
}
