/* Where a kernel.so runs: on this host, if it was built for the simulator, or on an NPU through ACL.
 *
 * A function that fails returns false or NULL and leaves the cause in `error`. Closing the device releases all that
 * was obtained from it, so an error path needs no other clean-up. */
#ifndef PTOC_RUNTIME_DEVICE_H
#define PTOC_RUNTIME_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    bool npu;
    const char *cann;    /* the toolkit's root; NULL leaves the search to the dynamic loader */
    int index;           /* among the visible NPUs */
    int timeout_seconds; /* of each wait on an NPU; 0 means 60 */
} ptoc_device_options;

typedef struct {
    char error[8192];
    bool npu;
    bool hung;                    /* a wait timed out: only closing is left, and it will not wait again */
    char soc[64];                 /* an NPU's own name, such as Ascend910B2 */
    int cube_cores, vector_cores; /* of an NPU */
    struct ptoc_device_state *state;
} ptoc_device;

/* Whether a library calls CANN's runtime, found without loading it. False for a file that is no library. */
bool ptoc_needs_npu(const char *path);

/* A failure is exit status 3, and leaves nothing to close. */
bool ptoc_device_open(ptoc_device *device, const ptoc_device_options *options);
void ptoc_device_close(ptoc_device *device);

/* Aligned to 64 bytes, with any contents. The size may be 0. */
void *ptoc_device_allocate(ptoc_device *device, size_t bytes);
/* Device memory that holds these bytes. On the host it is `host` itself if that is aligned, so nothing is copied. */
void *ptoc_device_mirror(ptoc_device *device, void *host, size_t bytes);
/* Takes what either of those returned, or NULL. */
void ptoc_device_free(ptoc_device *device, void *memory);

/* These wait for earlier launches first. */
bool ptoc_device_copy_in(ptoc_device *device, void *memory, const void *host, size_t bytes);
bool ptoc_device_copy_out(ptoc_device *device, void *host, const void *memory, size_t bytes);

/* A kernel.so with the interface that ptoc gives it. */
typedef struct {
    void *library; /* for dlsym */
    const char *(*manifest)(void);
    int64_t (*workspace_bytes)(const int64_t *dims);
    int (*launch)(void *stream, void *const *tensors, void *workspace, const int64_t *dims);
    int (*launch_blocks)(uint32_t blocks, void *stream, void *const *tensors, void *workspace, const int64_t *dims);
    const char *(*last_error)(void);
} ptoc_loaded_kernel;

const ptoc_loaded_kernel *ptoc_device_load(ptoc_device *device, const char *path);
void ptoc_device_unload(ptoc_device *device, const ptoc_loaded_kernel *kernel);

typedef struct {
    const ptoc_loaded_kernel *kernel;
    void *const *tensors; /* device memory, as is the workspace */
    void *workspace;
    const int64_t *dims;
    uint32_t blocks; /* 0 lets the kernel choose */
} ptoc_device_call;

/* An NPU only queues the call, and reports a fault at the next wait. */
bool ptoc_device_launch(ptoc_device *device, const ptoc_device_call *call);
bool ptoc_device_synchronise(ptoc_device *device);

/* NPU only: warms up, then times each of `count` calls between a pair of events of its own, with a cold L2. */
bool ptoc_device_time(ptoc_device *device, const ptoc_device_call *call, int count, double *microseconds);

#endif
