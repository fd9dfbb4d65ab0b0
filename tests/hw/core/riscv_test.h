/* The environment that riscv-tests expects. The exit code is 0, or the failed case's number. */
#pragma once
#include "encoding.h"
#include "halt.h"

#define TESTNUM gp
#define RVTEST_RV32U
#define RVTEST_RV64U
#define RVTEST_RV32UF
#define RVTEST_RV64UF
#define RVTEST_RV32M
#define RVTEST_RV64M
#define RVTEST_RV64S

/* A test with no `mtvec_handler` of its own ends with code -1 on a trap. */
#define RVTEST_CODE_BEGIN                                          \
    .option norelax; .text; .globl _start;                         \
    _start: la t0, mtvec_handler; csrw mtvec, t0; li TESTNUM, 0;
#define RVTEST_CODE_END                                            \
    unimp; .ifndef mtvec_handler; mtvec_handler: li a0, -1; HALT; .endif
#define RVTEST_PASS li a0, 0; HALT;
#define RVTEST_FAIL seqz a0, TESTNUM; sub a0, TESTNUM, a0; HALT;
#define RVTEST_DATA_BEGIN .balign 16;
#define RVTEST_DATA_END

/* These follow `.float`, in a notation that only the GNU assembler reads. */
#include "test_macros.h"
#undef qNaNf
#undef sNaNf
#define qNaNf ; .word 0x7fc00000
#define sNaNf ; .word 0x7f800001
