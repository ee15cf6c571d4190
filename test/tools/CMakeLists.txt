ptoc_test_program(print-reference Inputs/print_reference.c LINK ptoc_tools)
