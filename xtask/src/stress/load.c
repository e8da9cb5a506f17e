/* The loads of `cargo xtask stress`. Every process and thread keeps the program's name.
 * Usage: stress-load KIND NUMBER */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

static char *self;
static long number;
static pthread_barrier_t all_alive;

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Each bit of `path` chooses one of two calls, so that each path is another stack. */
FRAME void descend(int depth, unsigned path)
{
    if (depth == 0) {
        for (volatile int i = 0; i < 20000; i++)
            ;
    } else if (path & 1) {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop");
    } else {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop; nop");
    }
}

FRAME void spin(long us, int depth, unsigned paths)
{
    unsigned path = 0;
    for (long end = cpu_us() + us; cpu_us() < end;)
        descend(depth, path++ % paths);
}

static void reap(void)
{
    for (int status; wait(&status) > 0;)
        if (status != 0)
            errx(1, "a child failed");
}

/* Forks, and with a `program` runs that for `us`. */
FRAME void run(int use_vfork, const char *program, const char *us)
{
    pid_t child = use_vfork ? vfork() : fork();
    if (child < 0)
        err(1, "cannot fork");
    if (child == 0)
        _exit(program ? execl(program, program, "spin", us, NULL) : 0);
    reap();
}

FRAME void *storm(void *unused)
{
    for (long i = 0; i < number; i++)
        run(i % 3 == 1, i % 3 ? self : NULL, "0");
    return unused;
}

FRAME void *thread(void *unused)
{
    spin(300, 4, 4);
    pthread_barrier_wait(&all_alive);
    spin(300, 4, 4);
    return unused;
}

FRAME void *deep(void *unused)
{
    spin(number * 1000, 100, 1 << 14);
    return unused;
}

FRAME void in_threads(long count, void *(*work)(void *))
{
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&all_alive, NULL, count);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, work, NULL))
            errx(1, "cannot start thread %ld", i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

FRAME void in_processes(int count, void *(*work)(void *))
{
    for (int i = 0; i < count; i++)
        if (fork() == 0)
            exit(work(NULL) != NULL);
    reap();
}

/* Prints the descriptors and the resident KiB of our parent, which is the profiler. */
static void measure_parent(void)
{
    char path[64];
    long descriptors = -2, pages = 0;
    sprintf(path, "/proc/%d/fd", getppid());
    DIR *dir = opendir(path);
    sprintf(path, "/proc/%d/statm", getppid());
    FILE *memory = fopen(path, "r");
    if (!dir || !memory || fscanf(memory, "%*d %ld", &pages) != 1)
        err(1, "cannot look at the profiler");
    while (readdir(dir))
        descriptors++;
    dprintf(1, "%ld %ld\n", descriptors, pages * 4);
    closedir(dir);
    fclose(memory);
}

/* Runs copies of this program, each with a path, an inode and last bytes of its own. */
FRAME void distinct_programs(void)
{
    for (long i = 0; i < number; i++) {
        char path[64];
        sprintf(path, "%ld", i);
        mkdir(path, 0755);
        strcat(path, "/stress-load");
        int from = open(self, O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0755);
        if (sendfile(to, from, NULL, 1 << 30) <= 0 || write(to, &i, sizeof i) < 0)
            err(1, "cannot write %s", path);
        close(from);
        close(to);
        run(1, path, "300");
        if (i % 50 == 0)
            measure_parent();
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    self = argv[0];
    number = atol(argv[2]);
    if (!strcmp(argv[1], "spin"))
        spin(number, 4, 4);
    else if (!strcmp(argv[1], "storm"))
        in_processes(8, storm);
    else if (!strcmp(argv[1], "threads"))
        in_threads(number, thread);
    else if (!strcmp(argv[1], "deep"))
        in_threads(2, deep);
    else if (!strcmp(argv[1], "programs"))
        distinct_programs();
    else
        return 2;
    return 0;
}
