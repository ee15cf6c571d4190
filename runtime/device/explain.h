/* What ACL's error codes mean. */
#ifndef PTOC_RUNTIME_ACL_EXPLAIN_H
#define PTOC_RUNTIME_ACL_EXPLAIN_H

/* The meaning of an error code and its likely cause. Never NULL. */
const char *ptoc_explain_acl_error(int code);

#endif
