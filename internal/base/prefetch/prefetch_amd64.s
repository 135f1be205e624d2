//go:build !purego

#include "textflag.h"

// func All(addresses []uintptr)
TEXT ·All(SB), NOSPLIT, $0-24
	MOVQ addresses_base+0(FP), SI
	MOVQ addresses_len+8(FP), CX
	LEAQ (SI)(CX*8), DI
	JMP  check

loop:
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	ADDQ       $8, SI

check:
	CMPQ SI, DI
	JNE  loop
	RET
