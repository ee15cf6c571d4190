ptoc_test_program(check-sync Inputs/check_sync.c Inputs/interpreter.c Inputs/mutation.c
                  LINK ptoc_passes ptoc_frontend ptoc_backend ptoc_tested_sim)
