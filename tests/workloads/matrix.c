/* Sums a matrix by rows, in the order that it lies in memory, or by columns, against it. */
#include <string.h>

#include "spin.h"

#define SIDE 4096

static int matrix[SIDE][SIDE];

FRAME static long by_rows(void)
{
    long sum = 0;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            sum += ((volatile int *)matrix[row])[column];
    return sum;
}

FRAME static long by_columns(void)
{
    long sum = 0;
    for (int column = 0; column < SIDE; column++)
        for (int row = 0; row < SIDE; row++)
            sum += ((volatile int *)matrix[row])[column];
    return sum;
}

int main(int argc, char **argv)
{
    memset(matrix, 1, sizeof matrix);
    for (int i = 1; i < argc; i++)
        printf("%ld\n", strcmp(argv[i], "rows") == 0 ? by_rows() : by_columns());
    return 0;
}
