/* What ACL's codes and chip names mean. */
#ifndef PTOC_RUNTIME_ACL_EXPLAIN_H
#define PTOC_RUNTIME_ACL_EXPLAIN_H

/* The meaning of an error code and its likely cause. Never NULL. */
const char *ptoc_explain_acl_error(int code);

/* The chip description for a SoC name, or NULL for a chip that ptoc does not support. */
const char *ptoc_chip_of_soc(const char *soc);

#endif
