//go:build arm.6 && !noasm

#include "textflag.h"
#include "simd32_arm.h"

// R10 is the runtime's. R14 is free in a function that has a frame. A Vec may lie
// at any even address, which suits MOVW but not MOVM.

// FOUR adds register x times the next pair of weights of four outputs to R0-R3.
#define FOUR(x) \
	MOVM.IA.W (R11), [R4-R7]; \
	SMLAD(0, x, 4, 0);        \
	SMLAD(1, x, 5, 1);        \
	SMLAD(2, x, 6, 2);        \
	SMLAD(3, x, 7, 3)

#define TWO_PAIRS \
	MOVM.IA.W (R12), [R8, R9]; \
	FOUR(8);                   \
	FOUR(9)

// OUTPUT stores a sum, shifted by R7, in row i from R5.
#define OUTPUT(sum, r, i, SAT, bits) \
	MOVW r->R7, r;       \
	SAT(sum, bits, sum); \
	MOVH r, (32*i)(R5)

#define OUTPUTS(SAT, bits) \
	OUTPUT(0, R0, 0, SAT, bits); \
	OUTPUT(1, R1, 1, SAT, bits); \
	OUTPUT(2, R2, 2, SAT, bits); \
	OUTPUT(3, R3, 3, SAT, bits)

// func denseARM(dst, src, weights *int16, bias *int32, spare *uint32, n, in, out, shift, floor int)
// SMLAD wants a lane's inputs side by side, so two lanes at a time are copied to spare.
TEXT ·denseARM(SB), NOSPLIT, $32-40
	MOVW    shift+32(FP), R7
	MOVW    floor+36(FP), R8
	MOVM.IB [R4-R8], (R13)   // the state of the loop over outputs
	MOVW    $0, R9

lane:
	MOVW R9, lane-4(SP)
	MOVW in+24(FP), R3
	MOVW spare+16(FP), R0
	ADD  R3<<1, R0, R1
	TST  $1, R9
	BNE  unzipped
	MOVW src+4(FP), R2
	ADD  R9<<1, R2

unzip:
	MOVW.P 32(R2), R4
	MOVW.P 32(R2), R5
	LOWERS(6, 4, 5)
	UPPERS(7, 4, 5)
	MOVW.P R6, 4(R0)
	MOVW.P R7, 4(R1)
	SUB.S  $2, R3
	BGT    unzip
	MOVW   spare+16(FP), R1

unzipped:
	MOVW R1, inputs-8(SP)
	MOVW weights+8(FP), R11
	MOVW bias+12(FP), R4
	MOVW dst+0(FP), R5
	ADD  R9<<1, R5
	MOVW out+28(FP), R6

outputs:
	MOVM.IA.W (R4), [R0-R3]
	MOVM.IB   [R4-R6], (R13)
	MOVW      inputs-8(SP), R12
	MOVW      in+24(FP), R14
	SUB.S     $16, R14
	BLT       rest

sixteen:
	TWO_PAIRS
	TWO_PAIRS
	TWO_PAIRS
	TWO_PAIRS
	SUB.S $16, R14
	BGE   sixteen

rest:
	// The bits of in that are worth 8 and 4 become the carry and the sign.
	MOVW.S R14<<29, R14
	BCC    four
	TWO_PAIRS
	TWO_PAIRS

four:
	BEQ summed
	BPL two
	TWO_PAIRS
	TST $(1<<30), R14
	BEQ summed

two:
	MOVW (R12), R8
	FOUR(8)

summed:
	MOVM.IB (R13), [R4-R8]
	CMP     $0, R8
	BEQ     rectified
	OUTPUTS(SSAT, 16)
	B       stored

rectified:
	OUTPUTS(USAT, 15)

stored:
	ADD   $128, R5
	SUB.S $4, R6
	BGT   outputs

	MOVW  n+20(FP), R0
	SUB.S $1, R0
	MOVW  R0, n+20(FP)
	BEQ   done
	MOVW  lane-4(SP), R9
	ADD   $1, R9
	AND.S $15, R9
	BNE   lane

	SUB  $30, R5
	MOVW R5, dst+0(FP)
	MOVW src+4(FP), R2
	MOVW in+24(FP), R3
	ADD  R3<<5, R2
	MOVW R2, src+4(FP)
	B    lane

done:
	RET

// DOT adds the products of R4-R7 and the next half of a Vec at R12 to sum.
#define DOT(sum) \
	MOVM.IA.W (R12), [R2, R3, R8, R9]; \
	SMLAD(sum, 2, 4, sum);             \
	SMLAD(sum, 3, 5, sum);             \
	SMLAD(sum, 8, 6, sum);             \
	SMLAD(sum, 9, 7, sum)

// func outerARM(sums *int32, slopes, values *int16, blocks, in, out int)
// It does one output. Both slopes and values are aligned to 4 bytes.
TEXT ·outerARM(SB), NOSPLIT, $12-24
	MOVW in+16(FP), R4
	MOVW sums+0(FP), R5
	MOVW values+8(FP), R12

inputs:
	MOVM.IB [R4, R5, R12], (R13)
	MOVW    $0, R0
	MOVW    $0, R1
	MOVW    slopes+4(FP), R11
	MOVW    blocks+12(FP), R14

block:
	// Each half of the slopes serves two rows of values.
	MOVM.IA.W (R11), [R4-R7]
	DOT(0)
	ADD       $16, R12
	DOT(1)
	MOVM.IA   (R11), [R4-R7]
	DOT(1)
	SUB       $48, R12
	DOT(0)
	MOVW      in+16(FP), R2
	MOVW      out+20(FP), R3
	ADD       R2<<5, R12
	ADD       R3<<5, R11
	SUB       $32, R12
	SUB       $16, R11
	SUB.S     $1, R14
	BGT       block

	MOVM.IB   (R13), [R4, R5, R12]
	MOVM.IA.W [R0, R1], (R5)
	ADD       $64, R12
	SUB.S     $2, R4
	BGT       inputs
	RET

// EACH_PAIR does something at the offset of each pair of lanes in a Vec.
#define EACH_PAIR(DO) DO(0); DO(4); DO(8); DO(12); DO(16); DO(20); DO(24); DO(28)

// CELLS points R4 and R5 at the two Vecs of the next tap at R9, in the field R1 at position R2.
#define CELLS \
	MOVM.IA.W (R9), [R4-R6]; \
	ADD       R2, R4;        \
	AND       R2, R6;        \
	ADD       R6, R5;        \
	ADD       R4<<1, R1, R4; \
	ADD       R5<<1, R1, R5

// SIGNED leaves a pair of that tap's lanes in R6.
#define SIGNED(at) \
	MOVW at(R4), R6; \
	MOVW at(R5), R7; \
	QSUB16(6, 6, 7)

#define DIFFERENCE(at) SIGNED(at); MOVW R6, at(R0)

// func differencesARM(dst, field *int16, taps *int32, at, count int)
// It does one block.
TEXT ·differencesARM(SB), NOSPLIT, $0-20
	MOVW dst+0(FP), R0
	MOVW field+4(FP), R1
	MOVW taps+8(FP), R9
	MOVW at+12(FP), R2
	MOVW count+16(FP), R3

tap:
	CELLS
	EACH_PAIR(DIFFERENCE)
	ADD   $32, R0
	SUB.S $1, R3
	BGT   tap
	RET

// ABSOLUTE leaves their magnitudes. R8 is zero.
#define ABSOLUTE(at) \
	SIGNED(at);      \
	QSUB16(7, 8, 6); \
	MAX16(6, 6, 7, 11)

// WEIGHTED adds R6 times the weight R3 to two of the sums at R0.
#define WEIGHTED \
	MOVM.IA   (R0), [R7, R11]; \
	SMLABB(7, 6, 3, 7);        \
	SMLATB(11, 6, 3, 11);      \
	MOVM.IA.W [R7, R11], (R0)

#define ADD_SIGNED(at) SIGNED(at); WEIGHTED
#define ADD_ABSOLUTE(at) ABSOLUTE(at); WEIGHTED

// func blendARM(sums *int32, field *int16, taps *int32, weights *int16, at, count int, absolute bool)
// It adds to the sums of one Vec.
TEXT ·blendARM(SB), NOSPLIT, $4-25
	MOVW field+4(FP), R1
	MOVW taps+8(FP), R9
	MOVW weights+12(FP), R12
	MOVW at+16(FP), R2
	MOVW count+20(FP), R14
	MOVW $0, R8

tap:
	CELLS
	MOVHU.P 2(R12), R3
	MOVW    sums+0(FP), R0
	MOVBU   absolute+24(FP), R6
	CMP     $0, R6
	BEQ     signed
	EACH_PAIR(ADD_ABSOLUTE)
	B       next

signed:
	EACH_PAIR(ADD_SIGNED)

next:
	SUB.S $1, R14
	BGT   tap
	RET

#define NARROW(at) \
	MOVM.IA.W (R1), [R5, R6]; \
	ADD       R2, R5;         \
	ADD       R2, R6;         \
	SSAT_ASR(5, 16, 5, 12);   \
	SSAT_ASR(6, 16, 6, 12);   \
	LOWERS(5, 5, 6);          \
	MAX16(5, 5, 3, 6);        \
	MIN16(5, 5, 4, 6);        \
	MOVW      R5, at(R0)

// func narrowARM(dst *int16, sums *int32, bias, low, high int)
// It ends a blend.
TEXT ·narrowARM(SB), NOSPLIT, $0-20
	MOVW dst+0(FP), R0
	MOVW sums+4(FP), R1
	MOVW bias+8(FP), R2
	MOVW low+12(FP), R3
	MOVW high+16(FP), R4
	LOWERS(3, 3, 3)
	LOWERS(4, 4, 4)
	EACH_PAIR(NARROW)
	RET

// LOG turns a positive number into its Log2, less that of 1<<30.
#define LOG(r) \
	CLZ  r, R6;      \
	MOVW r<<R6, r;   \
	MOVW r>>24, r;   \
	SUB  R6<<7, r

#define LOGS(at) \
	MOVW  at(R0), R4;     \
	SSUB16(5, 8, 4);      \
	SEL(4, 5, 4);         \
	UADD16(4, 4, 2);      \
	MOVW  R4>>16, R5;     \
	UXTH(4, 4);           \
	LOG(R4);              \
	LOG(R5);              \
	LOWERS(4, 4, 5);      \
	UADD16(4, 4, 3);      \
	MOVW  R4, at(R0)

// func logsARM(rows *int16, n, floor, less int)
TEXT ·logsARM(SB), NOSPLIT, $0-16
	MOVW rows+0(FP), R0
	MOVW n+4(FP), R1
	MOVW floor+8(FP), R2
	MOVW less+12(FP), R3
	RSB  $(30<<7), R3
	LOWERS(2, 2, 2)
	LOWERS(3, 3, 3)
	MOVW $0, R8

row:
	EACH_PAIR(LOGS)
	ADD   $32, R0
	SUB.S $1, R1
	BGT   row
	RET

#define WEIGH_PAIR(at, even, odd) \
	MOVW at(R11), R8;         \
	MOVW at(R12), R9;         \
	SMLABB(even, 8, 9, even); \
	SMLATT(odd, 8, 9, odd)

// func weighARM(sums *int32, terms, weights *int16, count int)
// It does half of a block's lanes.
TEXT ·weighARM(SB), NOSPLIT, $4-16
	MOVW    sums+0(FP), R0
	MOVM.IA (R0), [R0-R7]
	MOVW    terms+4(FP), R11
	MOVW    weights+8(FP), R12
	MOVW    count+12(FP), R14

term:
	WEIGH_PAIR(0, 0, 1)
	WEIGH_PAIR(4, 2, 3)
	WEIGH_PAIR(8, 4, 5)
	WEIGH_PAIR(12, 6, 7)
	ADD   $32, R11
	ADD   $32, R12
	SUB.S $1, R14
	BGT   term

	MOVW    sums+0(FP), R8
	MOVM.IA [R0-R7], (R8)
	RET

#define CLAMP(at) \
	MOVW at(R0), R4;   \
	MOVW at(R1), R5;   \
	MIN16(4, 4, 5, 6); \
	SSUB16(5, 8, 5);   \
	MAX16(4, 4, 5, 6); \
	MOVW R4, at(R0)

// func clampARM(rows, limit *int16, n int)
TEXT ·clampARM(SB), NOSPLIT, $0-12
	MOVW rows+0(FP), R0
	MOVW limit+4(FP), R1
	MOVW n+8(FP), R2
	MOVW $0, R8

row:
	EACH_PAIR(CLAMP)
	ADD   $32, R0
	SUB.S $1, R2
	BGT   row
	RET

#define GATE(at) \
	MOVW at(R0), R4; \
	MOVW at(R1), R5; \
	SSUB16(5, 8, 5); \
	SEL(4, 8, 4);    \
	MOVW R4, at(R0)

// func gateARM(slopes, values *int16, n int)
TEXT ·gateARM(SB), NOSPLIT, $0-12
	MOVW slopes+0(FP), R0
	MOVW values+4(FP), R1
	MOVW n+8(FP), R2
	MOVW $0, R8

row:
	EACH_PAIR(GATE)
	ADD   $32, R0
	ADD   $32, R1
	SUB.S $1, R2
	BGT   row
	RET

#define DOT_PAIR(at) \
	MOVW at(R0), R4; \
	MOVW at(R1), R5; \
	SMLAD(6, 4, 5, 6)

// func dotARM(a, b *int16, blocks, stride int) int32
TEXT ·dotARM(SB), NOSPLIT, $0-20
	MOVW a+0(FP), R0
	MOVW b+4(FP), R1
	MOVW blocks+8(FP), R2
	MOVW stride+12(FP), R3
	MOVW $0, R6

block:
	EACH_PAIR(DOT_PAIR)
	ADD   R3<<5, R0
	ADD   R3<<5, R1
	SUB.S $1, R2
	BGT   block
	MOVW  R6, ret+16(FP)
	RET

// func descendARM(weights *int16, fine, usual, slopes *int32, n, rate, memory int)
TEXT ·descendARM(SB), NOSPLIT, $0-28
	MOVW weights+0(FP), R0
	MOVW fine+4(FP), R1
	MOVW usual+8(FP), R2
	MOVW slopes+12(FP), R3
	MOVW n+16(FP), R4
	MOVW rate+20(FP), R5
	MOVW memory+24(FP), R6
	MOVW $8, R12
	MOVW $2048, R11

weight:
	MOVW.P 4(R3), R7
	MOVW   (R2), R8
	MOVW.S R7->2, R7
	ORR    R8->7, R12, R9
	CLZ    R9, R9
	RSB    $30, R9
	MOVW   R7->R9, R9
	RSB.MI $0, R7
	SUB    R8, R7
	ADD    R7->R6, R8
	MOVW.P R8, 4(R2)

	ADD     $1, R9
	MOVW    R9->1, R9
	CMP     $2048, R9
	MOVW.GT $2048, R9
	CMN     $2048, R9
	RSB.LT  $0, R11, R9
	MUL     R5, R9
	MOVW    (R1), R7
	SUB     R9->8, R7
	SSAT(7, 28, 7)
	CMN     $(1<<27), R7 // which is one below the twin's bound
	ADD.EQ  $1, R7
	MOVW.P  R7, 4(R1)
	MOVW    R7->12, R7
	MOVH.P  R7, 2(R0)
	SUB.S   $1, R4
	BGT     weight
	RET
