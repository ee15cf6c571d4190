ptoc_test_program(ptoc-check-pass Inputs/check_pass.c LINK ptoc_commands)
ptoc_test_program(print-reference Inputs/print_reference.c LINK ptoc_commands)
