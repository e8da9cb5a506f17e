/* requests COUNT [PAUSE_US]: parses, looks up and renders, each for about a third of the time.
 * -DFIELDS=110 makes parsing a tenth slower. With PAUSE_US it sleeps after every 100 requests.
 * The C library's speed varies with what else the core runs. -DARITHMETIC does steadier work. */
#include <string.h>
#include <unistd.h>

#include "spin.h"

#ifndef FIELDS
#define FIELDS 100
#endif
#define MOST_FIELDS 200
#define KEYS 4096

/* A variable, so that every build has the same code at the same addresses. */
static volatile int fields = FIELDS;
static char input[MOST_FIELDS * 24];
static long keys[KEYS];
static volatile double sink;

#ifdef ARITHMETIC
/* Each step waits for the last, which leaves most of the core to its other thread. */
#define HASH(steps)                                                            \
    unsigned long hash = fields;                                               \
    for (int i = 64 * (steps); i > 0; i--)                                     \
        hash = (hash ^ i) * 1099511628211;                                     \
    sink = hash

FRAME void parse(void) { HASH(fields); }
FRAME void look_up(long request) { HASH(100 + request % 2); }
FRAME void render(long request) { HASH(100 - request % 2); }
#else
FRAME void parse(void)
{
    char *at = input;
    for (int i = fields; i > 0; i--)
        sink = strtod(at, &at);
}

static int order(const void *a, const void *b)
{
    return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b);
}

FRAME void look_up(long request)
{
    for (long i = 0; i < 130; i++) {
        long key = (request * 131 + i) * 2654435761 % (3 * KEYS);
        sink = bsearch(&key, keys, KEYS, sizeof key, order) != NULL;
    }
}

FRAME void render(long request)
{
    char output[64];
    for (long i = 0; i < 90; i++)
        sink = snprintf(output, sizeof output, "<td id=\"%ld\">%lx</td>", request, i);
}
#endif

FRAME void handle(long request)
{
    parse();
    look_up(request);
    render(request);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    for (int i = 0; i < MOST_FIELDS; i++)
        sprintf(input + strlen(input), "%d.%06d ", 1000 + i, 137 * i);
    for (int i = 0; i < KEYS; i++)
        keys[i] = 3 * i;
    for (long request = 0, count = atol(argv[1]); request < count; request++) {
        handle(request);
        if (argc > 2 && request % 100 == 0)
            usleep(atoi(argv[2]));
    }
    return 0;
}
