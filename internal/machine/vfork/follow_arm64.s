#include "go_asm.h"
#include "textflag.h"

// func follow(first *step)
TEXT ·follow(SB), NOSPLIT, $0-8
	BL   runtime·entersyscall(SB)
	MOVD first+0(FP), R19

call:
	MOVD (step_args+0)(R19), R0
	MOVD (R0), R0
	MOVD (step_args+8)(R19), R1
	MOVD (R1), R1
	MOVD (step_args+16)(R19), R2
	MOVD (R2), R2
	MOVD (step_args+24)(R19), R3
	MOVD (R3), R3
	MOVD (step_args+32)(R19), R4
	MOVD (R4), R4
	MOVD (step_args+40)(R19), R5
	MOVD (R5), R5
	MOVD step_trap(R19), R8
	SVC
	MOVD R0, step_result(R19)

	MOVD step_ifZero(R19), R1
	MOVD step_ifPositive(R19), R2
	MOVD step_ifFailed(R19), R3
	CMP  $0, R0
	CSEL GT, R2, R1, R1
	CSEL LT, R3, R1, R19
	CBNZ R19, call

	BL runtime·exitsyscall(SB)
	RET
