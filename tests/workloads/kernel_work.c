/* Spends its time in the kernel: `kernel_work zero|module|bpf MILLISECONDS`. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/if_alg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

static char buffer[1 << 20];

static long checked(long result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static FRAME void read_zeros(double end)
{
    int fd = checked(open("/dev/zero", O_RDONLY), "open");
    while (thread_cpu_ms() < end)
        checked(read(fd, buffer, sizeof buffer), "read");
}

/* Needs the modules algif_hash and wp512. */
static FRAME void hash_in_module(double end)
{
    struct sockaddr_alg hash = {.salg_family = AF_ALG, .salg_type = "hash", .salg_name = "wp512"};
    int kind = checked(socket(AF_ALG, SOCK_SEQPACKET, 0), "socket");
    checked(bind(kind, (struct sockaddr *)&hash, sizeof hash), "bind");
    int fd = checked(accept(kind, NULL, NULL), "accept");
    while (thread_cpu_ms() < end)
        checked(write(fd, buffer, 1 << 16), "write");
}

/* The program is attached to nothing, and stays loaded until this process ends. */
static FRAME void run_bpf(double ms)
{
    static struct bpf_insn code[2000];
    code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
    for (int i = 1; i < 1999; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 7};
    code[1999] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2000, .prog_name = "busy_test"};
    load.insns = (long)code;
    load.license = (long)"Dual MIT/GPL";
    static union bpf_attr run;
    run.test.prog_fd = checked(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load), "load");
    run.test.data_in = (long)buffer;
    run.test.data_size_in = 64;
    run.test.repeat = 2000;
    for (double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
        checked(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run), "run");
    puts("done");
    fflush(stdout);
    pause();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    double end = thread_cpu_ms() + atof(argv[2]);
    if (!strcmp(argv[1], "zero")) {
        read_zeros(end);
    } else if (!strcmp(argv[1], "module")) {
        hash_in_module(end);
    } else {
        READY();
        while (access("go", F_OK))
            usleep(10000);
        run_bpf(atof(argv[2]));
    }
    return 0;
}
