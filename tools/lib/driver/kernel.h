/* A loaded kernel.so, on either target. Functions report what goes wrong, except where they return the cause. */
#ifndef PTOC_TOOLS_KERNEL_H
#define PTOC_TOOLS_KERNEL_H

#include "backend/toolchain/checksum.h"
#include "runtime/device/device.h"
#include "tools/lib/driver/driver.h"
#include "tools/lib/tensors/tensor_data.h"

typedef struct {
    ptoc_device *device; /* closing it unloads the kernel */
    const ptoc_loaded_kernel *library;
    const ptoc_module *contract; /* from the manifest: the name, dynamic dims and arguments, and no body */
    const char *target, *chip;
    bool has_weights;
} loaded_kernel;

/* Runs `work` under a guard, on an NPU or on the simulator's host, and closes the device however it ends. */
exit_status with_device(const build_settings *settings, exit_status (*work)(ptoc_device *device, void *user),
                        void *user);

/* Works for any target on any machine. */
ptoc_library_state check_kernel_file(ptoc_context *context, const char *path);
/* For a kernel.so that the user names: checks it, and sets the target to the one that it was built for.
 */
exit_status accept_kernel_file(build_settings *settings, const char *path);

/* Loading silences the simulator, whose faults then come only from the launch. */
bool load_kernel(ptoc_context *context, ptoc_device *device, const char *path, loaded_kernel *kernel);
/* The same, for a kernel that has to take the program's arguments. */
bool load_kernel_of(ptoc_device *device, const char *path, const ptoc_module *program, const char *program_path,
                    loaded_kernel *kernel);
/* Lowers the module, and leaves no file behind. */
bool build_and_load_kernel(const build_settings *settings, ptoc_device *device, ptoc_module *module,
                           loaded_kernel *kernel);

/* Fills in the contract, target and chip. */
bool read_manifest(ptoc_context *context, const char *path, const char *manifest, loaded_kernel *kernel);

/* For sizes at which it gives no size for its workspace. */
const char *reason_for_refusal(ptoc_context *context, const loaded_kernel *kernel, const int64_t *dims);

/* Runs the kernel once, with poisoned outputs and workspace, and guard bands around everything. The arguments are
 * dense, whatever their strides. Outputs and inouts
 * get new bytes in the context. Returns NULL, or what went wrong: a fault, a stray write, a changed input. */
const char *launch_kernel(ptoc_context *context, const loaded_kernel *kernel, const int64_t *dims, int blocks,
                          tensor_data *arguments);

#endif
