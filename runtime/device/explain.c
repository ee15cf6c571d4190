#include "runtime/device/explain.h"

#include <stddef.h>

#define AFTER_A_FAULT " A fault can outlive the process: rerun a kernel known to work before believing a second one."
#define UNBALANCED ": the usual cause is a wait_flag without its set_flag, which --target sim would locate."
#define NOT_THE_KERNEL ": look at the driver or the container, not the kernel."
#define WHICH_DEVICES ": check ASCEND_RT_VISIBLE_DEVICES, and that /dev/davinci* exists and may be opened."

static const struct {
    int code;
    const char *meaning;
} errors[] = {
    {100000, "ACL was given an invalid parameter, such as a null pointer or a size of zero."},
    {100001, "ACL is not initialised."},
    {100002, "ACL was initialised twice."},
    {100037, "ACL was finalised twice."},
    {100039, "a link-time stub of ACL was loaded: install the driver, and take CANN's devlib out of LD_LIBRARY_PATH."},
    {107000, "the runtime was given an invalid parameter, such as a null pointer or a size of zero."},
    {107001, "there is no device with that number" WHICH_DEVICES},
    {107002, "this thread has no current device."},
    {107003, "the stream belongs to another device or context."},
    {107006, "an event has no timestamp yet."},
    {107007, "the events' timestamps are in reverse order."},
    {107008, "an address is not aligned."},
    {107017, "a handle is invalid."},
    {107019, "a wait timed out" UNBALANCED},
    {107020, "a task timed out" UNBALANCED},
    {207000, "this chip does not support the call."},
    {207001, "the device is out of memory: try a smaller point, or see with npu-smi who else uses it."},
    {207004, "there is no device" WHICH_DEVICES},
    {507008, "the chip's version cannot be read" NOT_THE_KERNEL},
    {507014, "an AI Core timed out" UNBALANCED},
    {507015, "an AI Core raised an exception: suspect the order of cross-core signals, or an access beyond UB in a "
             "mixed kernel." AFTER_A_FAULT},
    {507016, "an AI Core ran into a trap." AFTER_A_FAULT},
    {507033, "the device did not start" NOT_THE_KERNEL},
    {507034, "a vector core timed out" UNBALANCED},
    {507035, "a vector core raised an exception: suspect an index out of range, or a kernel built for another "
             "--chip." AFTER_A_FAULT},
    {507036, "a vector core ran into a trap." AFTER_A_FAULT},
    {507046, "the stream did not finish in time, which suggests a deadlock" UNBALANCED},
    {507047, "an event did not come in time, which suggests a deadlock" UNBALANCED},
    {507057, "a memory fault is suspected: an access out of range here, or a fault on a peer device." AFTER_A_FAULT},
    {507899, "the driver failed" NOT_THE_KERNEL},
};

const char *ptoc_explain_acl_error(int code)
{
    for (size_t i = 0; i < sizeof errors / sizeof errors[0]; i++)
        if (errors[i].code == code)
            return errors[i].meaning;
    return "ptoc does not know this code: see CANN's logs under ~/ascend/log.";
}
