/* Serves a request every few milliseconds for three seconds. One of them is very slow. */
#include <stdio.h>
#include <unistd.h>

static int served;

__attribute__((noinline)) static void renew_token(void) {
    usleep(400000); /* Stands for a call to another service. */
    puts("renewed the token");
}

__attribute__((noinline)) static void handle(int request) {
    if (request == 300) renew_token();
    served++;
}

int main(void) {
    for (int request = 0; request < 600; request++) {
        handle(request);
        usleep(4000);
    }
    printf("served %d requests\n", served);
}
