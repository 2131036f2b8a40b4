/* Keeps 5,000 pages of text, with a list of them and a table to find them by. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static char **pages;
static size_t count;

static char *new_page(void) {
    return calloc(1, 4096 + 1);
}

static void append(char *page) {
    pages = realloc(pages, (count + 1) * sizeof *pages);
    pages[count++] = page;
}

static void *new_table(void) {
    return mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(void) {
    if (new_table() == MAP_FAILED) return 1;
    while (count < 5000) append(new_page());
    printf("%zu pages\n", count);
}
