/* What runtime/device/device.c needs of each kind of device. */
#ifndef PTOC_RUNTIME_DEVICE_DRIVER_H
#define PTOC_RUNTIME_DEVICE_DRIVER_H

#include "runtime/device/device.h"

typedef struct {
    bool (*open)(ptoc_device *device, const ptoc_device_options *options); /* `close` follows even a failure */
    void (*close)(ptoc_device *device);
    void *(*allocate)(ptoc_device *device, size_t bytes);
    void (*release)(ptoc_device *device, void *memory);
    bool (*copy)(ptoc_device *device, void *to, const void *from, size_t bytes, bool inwards);
    bool (*synchronise)(ptoc_device *device);
    bool (*time)(ptoc_device *device, const ptoc_device_call *call, int count, double *microseconds);
} ptoc_device_driver;

struct ptoc_device_state {
    const ptoc_device_driver *driver;
    struct ptoc_acl *acl;
    void *stream;
    struct ptoc_device_resource *resources;
};

extern const ptoc_device_driver ptoc_acl_driver;

/* Sets the device's error, and returns false. */
bool ptoc_device_fail(ptoc_device *device, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
