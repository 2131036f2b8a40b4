/* Counts how often each word occurs in a made-up text. Build with -DFIXED for the cure. */
#include <stdio.h>
#include <string.h>

enum { WORDS = 400000, VOCABULARY = 600, SLOTS = 2048, LONGEST = 16 };

static struct entry {
    char word[LONGEST];
    long count;
} table[SLOTS];

__attribute__((noinline)) static unsigned hash(const char *word) {
    unsigned sum = 0;
#ifdef FIXED
    while (*word) sum = sum * 31 + *word++;
#else
    sum = *word;
#endif
    return sum;
}

__attribute__((noinline)) static struct entry *find(const char *word) {
    unsigned slot = hash(word) % SLOTS;
    while (table[slot].count && strcmp(table[slot].word, word) != 0)
        slot = (slot + 1) % SLOTS;
    return &table[slot];
}

__attribute__((noinline)) static void count(const char *word) {
    struct entry *entry = find(word);
    if (entry->count++ == 0) strcpy(entry->word, word);
}

__attribute__((noinline)) static void next_word(char *word) {
    static unsigned random = 1;
    random = random * 1103515245 + 12345;
    snprintf(word, LONGEST, "word%u", (random >> 8) % VOCABULARY);
}

int main(void) {
    char word[LONGEST];
    for (int i = 0; i < WORDS; i++) {
        next_word(word);
        count(word);
    }
    printf("word7 occurs %ld times\n", find("word7")->count);
}
