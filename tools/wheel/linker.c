/* The wheel's ld.lld. Its code is in libptoc_llvm.so. */
int ptoc_run_lld(int count, const char **arguments);

int main(int count, char **arguments)
{
    return ptoc_run_lld(count, (const char **)arguments);
}
