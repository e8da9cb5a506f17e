// Allocations of known sizes. `allocations MODE` runs one of the cases in `main`.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noipa))

void *volatile kept;
volatile size_t too_much = -1;
volatile long sink;

APART void three_parts(void) { kept = malloc(768), free(kept); }
APART void one_part(void) { kept = malloc(256), free(kept); }
APART void leak(void) { kept = malloc(1000), sink++; }
APART void doze(void) { usleep(100), sink++; }
APART void spin(void) { for (long i = 0; i < 10000; i++) sink++; }

APART void by_malloc(void) { kept = malloc(100), free(kept); }
APART void by_calloc(void) { kept = calloc(20, 10), free(kept); }
APART void by_realloc(void) { kept = 0, kept = realloc(kept, 100), kept = realloc(kept, 1 << 20); }
APART void by_reallocarray(void) { kept = 0, kept = reallocarray(kept, 40, 10), free(kept); }
APART void by_memalign(void) { kept = memalign(8, 500), free(kept); }
APART void by_aligned_alloc(void) { kept = aligned_alloc(64, 640), free(kept); }
APART void by_valloc(void) { kept = valloc(800), free(kept); }
APART void by_failing(void) { kept = malloc(too_much), sink++; }

APART void by_failing_realloc(void) { kept = malloc(50), sink += !realloc(kept, too_much); }

APART void by_posix_memalign(void) {
    void *block;
    if (posix_memalign(&block, 64, 700) == 0) kept = block;
}

APART void *free_elsewhere(void *block) { return free(block), NULL; }

APART void by_handing_over(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, free_elsewhere, malloc(900));
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int spins = !strcmp(mode, "spin");
    if (spins || !strcmp(mode, "shares")) {
        for (int i = 0; i < 30000; i++) {
            three_parts(), one_part();
            if (i % 100 == 0) leak();
            if (spins) spin();
            if (spins && i % 100 == 0) doze();
        }
    }
    if (!strcmp(mode, "family")) {
        for (int i = 0; i < 10; i++) {
            by_malloc(), by_calloc(), by_realloc(), by_reallocarray(), by_memalign();
            by_aligned_alloc(), by_valloc(), by_failing(), by_posix_memalign(), by_handing_over();
            by_failing_realloc();
        }
    }
    if (!strcmp(mode, "hoard")) for (int i = atoi(argv[2]); i > 0; i--) kept = malloc(8);
}
