#include "go_asm.h"
#include "textflag.h"

// func follow(first *step)
TEXT ·follow(SB), NOSPLIT, $0-8
	CALL runtime·entersyscall(SB)
	MOVQ first+0(FP), R12

call:
	MOVQ (step_args+0)(R12), DI
	MOVQ (DI), DI
	MOVQ (step_args+8)(R12), SI
	MOVQ (SI), SI
	MOVQ (step_args+16)(R12), DX
	MOVQ (DX), DX
	MOVQ (step_args+24)(R12), R10
	MOVQ (R10), R10
	MOVQ (step_args+32)(R12), R8
	MOVQ (R8), R8
	MOVQ (step_args+40)(R12), R9
	MOVQ (R9), R9
	MOVQ step_trap(R12), AX
	SYSCALL
	MOVQ AX, step_result(R12)

	MOVQ    step_ifZero(R12), BX
	TESTQ   AX, AX
	CMOVQGT step_ifPositive(R12), BX
	CMOVQLT step_ifFailed(R12), BX
	MOVQ    BX, R12
	TESTQ   R12, R12
	JNZ     call

	CALL runtime·exitsyscall(SB)
	RET
