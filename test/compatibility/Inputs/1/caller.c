/* A program written against version 1 of the interface of layer.pto's kernel.so. It prints the manifest. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *ptoc_manifest(void);
int64_t ptoc_workspace_bytes(const int64_t *dims);
int ptoc_launch(void *stream, void *const *tensors, void *workspace, const int64_t *dims);
int ptoc_launch_blocks(uint32_t block_dim, void *stream, void *const *tensors, void *workspace, const int64_t *dims);
const char *ptoc_last_error(void);
void call_kernel(uint32_t block_dim, void *stream, void *x, void *w, void *y, void *workspace, int64_t rows);

enum { ROWS = 3, DEPTH = 32, COLUMNS = 48, HALF_ONE = 0x3c00 };

static _Alignas(32) uint16_t ones[DEPTH * COLUMNS];
static _Alignas(32) float y[ROWS * COLUMNS];
static _Alignas(32) char workspace[1 << 20];

static void expect_result(int status)
{
    for (int i = 0; i < ROWS * COLUMNS; i++)
        if (status || *ptoc_last_error() || y[i] != 2 * DEPTH + 1)
            abort();
    memset(y, 0, sizeof y);
}

int main(void)
{
    static _Alignas(32) uint16_t x[ROWS * DEPTH];
    for (int i = 0; i < DEPTH * COLUMNS; i++)
        ones[i] = x[i % (ROWS * DEPTH)] = HALF_ONE;
    const int64_t dims[] = {ROWS};
    void *const tensors[] = {x, ones, y};
    if (ptoc_workspace_bytes(dims) > (int64_t)sizeof workspace)
        return 1;
    expect_result(ptoc_launch(NULL, tensors, workspace, dims));
    expect_result(ptoc_launch_blocks(1, NULL, tensors, workspace, dims));
    call_kernel(0, NULL, x, ones, y, workspace, ROWS);
    expect_result(0);
    return puts(ptoc_manifest()) < 0;
}
