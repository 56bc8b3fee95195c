//go:build !noasm

#include "textflag.h"
#include "neon_arm64.h"

// ACCUMULATE adds the Vec in registers x and x+1, times lane i of V0, to the
// four registers from sums.
#define ACCUMULATE(sums, x, i) \
	SMLAL_V0(sums, x, i);      \
	SMLAL2_V0(sums+1, x, i);   \
	SMLAL_V0(sums+2, x+1, i);  \
	SMLAL2_V0(sums+3, x+1, i)

#define SPREAD(from, a, b, c, d) \
	VDUP from, a.S4; \
	VDUP from, b.S4; \
	VDUP from, c.S4; \
	VDUP from, d.S4

// EIGHT adds eight lanes of two inputs, in registers x and x+2, times their weights
// in V0, to the sums of four outputs. Those have four lanes from sums, and four from sums+4.
#define EIGHT(sums, x) INPUT(sums, x, 0); INPUT(sums, x+2, 1)
#define INPUT(sums, x, i) \
	SMLAL_V0(sums, x, i);     \
	SMLAL2_V0(sums+4, x, i);  \
	SMLAL_V0(sums+1, x, i+2); \
	SMLAL2_V0(sums+5, x, i+2); \
	SMLAL_V0(sums+2, x, i+4); \
	SMLAL2_V0(sums+6, x, i+4); \
	SMLAL_V0(sums+3, x, i+6); \
	SMLAL2_V0(sums+7, x, i+6)

// OUTPUT shifts eight lanes of an output by V6, and puts them in register to with at least V7.
#define OUTPUT(to, sum) \
	SSHL_S(sum, sum, 6);     \
	SSHL_S(sum+4, sum+4, 6); \
	SQXTN(to, sum);          \
	SQXTN2(to, sum+4);       \
	SMAX_H(to, to, 7)

#define OUTPUTS(to, sums) OUTPUT(to, sums); OUTPUT(to+2, sums+1); OUTPUT(to+4, sums+2); OUTPUT(to+6, sums+3)

#define LOAD_INPUTS \
	VLD1.P 16(R2), [V0.H8]; \
	VLD1.P 64(R7), [V1.H8, V2.H8, V3.H8, V4.H8]

// func denseNEON(dst, src, weights *int16, bias *int32, n, in, out, shift, floor int)
TEXT ·denseNEON(SB), NOSPLIT, $0-72
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	MOVD n+32(FP), R4
	MOVD shift+56(FP), R5
	NEG  R5, R5
	VDUP R5, V6.S4
	MOVD floor+64(FP), R5
	VDUP R5, V7.H8

block:
	MOVD weights+16(FP), R2
	MOVD bias+24(FP), R3
	MOVD out+48(FP), R5

outputs:
	MOVD    in+40(FP), R6
	MOVD    R1, R7
	VLD4R   (R3), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD4R   (R3), [V20.S4, V21.S4, V22.S4, V23.S4]
	CMP     $8, R4
	BLE     half
	VLD4R   (R3), [V24.S4, V25.S4, V26.S4, V27.S4]
	VLD4R   (R3), [V28.S4, V29.S4, V30.S4, V31.S4]
	TBNZ    $1, R6, odd

whole:
	LOAD_INPUTS
	EIGHT(16, 1)
	EIGHT(24, 2)

odd:
	LOAD_INPUTS
	EIGHT(16, 1)
	EIGHT(24, 2)
	SUBS $4, R6
	BGT  whole
	OUTPUTS(9, 24)
	B    store

half:
	LOAD_INPUTS
	EIGHT(16, 1)
	SUBS $2, R6
	BGT  half

store:
	OUTPUTS(8, 16)
	VST1.P [V8.H8, V9.H8, V10.H8, V11.H8], 64(R0)
	VST1.P [V12.H8, V13.H8, V14.H8, V15.H8], 64(R0)
	ADD    $16, R3
	SUBS   $4, R5
	BGT    outputs

	MOVD R7, R1
	SUBS $16, R4
	BGT  block
	RET

// TAP reads the tap at R9 into V1 and V2, from the field R1 at position R4.
#define TAP \
	MOVW.P 4(R9), R11;           \
	MOVW.P 4(R9), R12;           \
	MOVW.P 4(R9), R13;           \
	ADD    R4, R11;              \
	AND    R4, R13;              \
	ADD    R13, R12;             \
	ADD    R11<<1, R1, R11;      \
	ADD    R12<<1, R1, R12;      \
	VLD1   (R11), [V1.H8, V2.H8]; \
	VLD1   (R12), [V3.H8, V4.H8]; \
	SQSUB_H(1, 1, 3);            \
	SQSUB_H(2, 2, 4)

// NARROW shifts V16 to V19 into V1 and V2, and clamps those from V6 to V7.
#define NARROW(bits) \
	SQSHRN(1, 16, bits);  \
	SQSHRN2(1, 17, bits); \
	SQSHRN(2, 18, bits);  \
	SQSHRN2(2, 19, bits); \
	SMAX_H(1, 1, 6);      \
	SMAX_H(2, 2, 6);      \
	SMIN_H(1, 1, 7);      \
	SMIN_H(2, 2, 7)

// func blendNEON(dst, field *int16, taps *int32, weights *int16, at, vecs, count, bias, low, high int, absolute bool)
TEXT ·blendNEON(SB), NOSPLIT, $0-81
	MOVD  dst+0(FP), R0
	MOVD  field+8(FP), R1
	MOVD  at+32(FP), R4
	MOVD  vecs+40(FP), R5
	MOVD  low+64(FP), R7
	VDUP  R7, V6.H8
	MOVD  high+72(FP), R7
	VDUP  R7, V7.H8
	MOVD  bias+56(FP), R7
	MOVBU absolute+80(FP), R8

vec:
	MOVD taps+16(FP), R9
	MOVD weights+24(FP), R3
	MOVD count+48(FP), R6
	SPREAD(R7, V16, V17, V18, V19)

tap:
	VLD1R.P 2(R3), [V0.H8]
	TAP
	CBZ     R8, signed
	SQABS_H(1, 1)
	SQABS_H(2, 2)

signed:
	ACCUMULATE(16, 1, 0)
	SUBS $1, R6
	BGT  tap

	NARROW(12)
	VST1.P [V1.H8, V2.H8], 32(R0)
	ADD    $16, R4
	SUBS   $1, R5
	BGT    vec
	RET

// func featuresNEON(dst, field *int16, taps *int32, activity *int16, at, vecs, count, stride int)
TEXT ·featuresNEON(SB), NOSPLIT, $0-64
	MOVD dst+0(FP), R0
	MOVD field+8(FP), R1
	MOVD activity+24(FP), R3
	MOVD at+32(FP), R4
	MOVD vecs+40(FP), R5
	MOVD stride+56(FP), R8
	MOVD $-1023, R7
	VDUP R7, V6.H8
	MOVD $1023, R7
	VDUP R7, V7.H8
	MOVD $0x48000000, R7 // FeatureOne << gainShift, as a float
	VDUP R7, V8.S4
	MOVD $(127<<7), R7   // a float's exponent bias
	VDUP R7, V9.H8

vec:
	// V10 and V11 get the logarithms, and V12 and V13 the gains.
	VLD1.P 32(R3), [V1.H8, V2.H8]
	VUXTL  V1.H4, V16.S4
	VUXTL2 V1.H8, V17.S4
	VUXTL  V2.H4, V18.S4
	VUXTL2 V2.H8, V19.S4
	SCVTF_S(16, 16)
	SCVTF_S(17, 17)
	SCVTF_S(18, 18)
	SCVTF_S(19, 19)
	VUZP2  V17.H8, V16.H8, V10.H8
	VUZP2  V19.H8, V18.H8, V11.H8
	VSUB   V9.H8, V10.H8, V10.H8
	VSUB   V9.H8, V11.H8, V11.H8
	FDIV_S(16, 8, 16)
	FDIV_S(17, 8, 17)
	FDIV_S(18, 8, 18)
	FDIV_S(19, 8, 19)
	FCVTZS_S(16, 16)
	FCVTZS_S(17, 17)
	FCVTZS_S(18, 18)
	FCVTZS_S(19, 19)
	VUZP1  V17.H8, V16.H8, V12.H8
	VUZP1  V19.H8, V18.H8, V13.H8
	MOVD   taps+16(FP), R9
	MOVD   count+48(FP), R6
	MOVD   R0, R7

tap:
	TAP
	SMULL(16, 1, 12)
	SMULL2(17, 1, 12)
	SMULL(18, 2, 13)
	SMULL2(19, 2, 13)
	NARROW(10)
	VST1.P [V1.H8, V2.H8], 32(R7)
	SUBS   $1, R6
	BGT    tap

	VST1 [V10.H8, V11.H8], (R7)
	ADD  R8<<5, R0
	ADD  $16, R4
	SUBS $1, R5
	BGT  vec
	RET

// func dotNEON(a, b *int16, blocks, stride int) int32
TEXT ·dotNEON(SB), NOSPLIT, $0-36
	MOVD a+0(FP), R0
	MOVD b+8(FP), R1
	MOVD blocks+16(FP), R2
	MOVD stride+24(FP), R3
	MOVD $0, R4
	SPREAD(R4, V16, V17, V18, V19)

block:
	VLD1 (R0), [V1.H8, V2.H8]
	VLD1 (R1), [V3.H8, V4.H8]
	SMLAL(16, 1, 3)
	SMLAL2(17, 1, 3)
	SMLAL(18, 2, 4)
	SMLAL2(19, 2, 4)
	ADD  R3<<5, R0
	ADD  R3<<5, R1
	SUBS $1, R2
	BGT  block

	VADD  V17.S4, V16.S4, V16.S4
	VADD  V19.S4, V18.S4, V18.S4
	VADD  V18.S4, V16.S4, V16.S4
	VADDV V16.S4, V16
	VMOV  V16.S[0], R0
	MOVW  R0, ret+32(FP)
	RET

// func ransDecodeNEON(tokens, contexts, starts *uint16, states *uint64, words *uint32, n, last int) int
TEXT ·ransDecodeNEON(SB), NOSPLIT, $0-64
	MOVD tokens+0(FP), R0
	MOVD contexts+8(FP), R1
	MOVD starts+16(FP), R2
	MOVD states+24(FP), R3
	MOVD words+32(FP), R4
	MOVD n+40(FP), R5
	MOVD last+48(FP), R6
	LDP  (R3), (R7, R8)
	LDP  16(R3), (R9, R10)

token:
	MOVHU.P 2(R1), R11
	CMP     R6, R11
	CSEL    GT, R6, R11, R11
	ADD     R11<<7, R2, R11  // the table
	AND     $0x7fff, R7, R12 // the slot
	VDUP    R12, V0.H8
	ADD     $64, R11, R13
	VLD1    (R11), [V1.H8, V2.H8, V3.H8, V4.H8]
	VLD1    (R13), [V5.H8, V6.H8, V7.H8, V8.H8]

	// Each start above the slot counts -1.
	CMGT_H(1, 1, 0)
	CMGT_H(2, 2, 0)
	CMGT_H(3, 3, 0)
	CMGT_H(4, 4, 0)
	CMGT_H(5, 5, 0)
	CMGT_H(6, 6, 0)
	CMGT_H(7, 7, 0)
	CMGT_H(8, 8, 0)
	VADD   V2.H8, V1.H8, V1.H8
	VADD   V4.H8, V3.H8, V3.H8
	VADD   V6.H8, V5.H8, V5.H8
	VADD   V8.H8, V7.H8, V7.H8
	VADD   V3.H8, V1.H8, V1.H8
	VADD   V7.H8, V5.H8, V5.H8
	VADD   V5.H8, V1.H8, V1.H8
	VADDV  V1.H8, V1
	VMOV   V1.H[0], R13
	ADD    $63, R13
	AND    $63, R13
	MOVH.P R13, 2(R0)

	ADD   R13<<1, R11
	MOVHU (R11), R13
	MOVHU 2(R11), R14
	SUB   R13, R14
	AND   $0x7fff, R14     // the share
	SUB   R13, R12
	LSR   $15, R7, R13
	MADD  R14, R12, R13, R13
	MOVWU (R4), R14
	ORR   R13<<32, R14
	ADD   $4, R4, R15
	MOVD  R8, R7
	MOVD  R9, R8
	MOVD  R10, R9
	TST   $~0x7fffffff, R13
	CSEL  EQ, R14, R13, R10
	CSEL  EQ, R15, R4, R4
	SUBS  $1, R5
	BGT   token

	STP  (R7, R8), (R3)
	STP  (R9, R10), 16(R3)
	MOVD words+32(FP), R5
	SUB  R5, R4
	LSR  $2, R4
	MOVD R4, ret+56(FP)
	RET

#define CONSTANT(value, v) \
	MOVD $(value), R8; \
	VDUP R8, v.S4

// LOG leaves the float's exponent bias in: logarithms come in pairs.
#define LOG(d, n) \
	SCVTF_S(d, n); \
	SSHR_S(d, d, 16)

// func headNEON(forecasts, contexts *uint16, outputs, guesses, activity, slack *int16, n, most, origin, finer int)
// It follows headTwin line by line, four lanes at a time.
TEXT ·headNEON(SB), NOSPLIT, $0-80
	MOVD forecasts+0(FP), R0
	MOVD contexts+8(FP), R1
	MOVD outputs+16(FP), R2
	MOVD guesses+24(FP), R3
	MOVD activity+32(FP), R4
	MOVD slack+40(FP), R5
	MOVD n+48(FP), R6
	MOVD most+56(FP), R8
	VDUP R8, V19.S4
	MOVD origin+64(FP), R8
	VDUP R8, V20.S4
	MOVD finer+72(FP), R7
	VDUP R7, V21.S4
	SUB  $10, R7, R8
	VDUP R8, V22.S4 // shifts the mean's output
	ADD  $1, R7
	LSL  $7, R7
	VDUP R7, V23.S4 // the scale's bias
	CONSTANT(0, V24)
	CONSTANT(1, V25)
	CONSTANT(2, V26)
	CONSTANT(4, V27)
	CONSTANT(6, V28)
	CONSTANT(7, V29)
	CONSTANT(16, V30)
	CONSTANT(63, V31)

quad:
	FMOVD   (R2), F0
	FMOVD   32(R2), F1
	FMOVD   64(R2), F2
	FMOVD.P 8(R3), F3
	FMOVD.P 8(R4), F4
	FMOVD.P 8(R5), F5
	SMULL(0, 0, 4)
	SXTL(1, 1)
	SXTL(2, 2)
	SXTL(3, 3)
	SXTL(4, 4)
	SXTL(5, 5)

	VSUB V20.S4, V3.S4, V3.S4
	SSHL_S(3, 3, 21)
	SSHL_S(0, 0, 22)
	VADD V3.S4, V0.S4, V0.S4  // mean
	VADD V27.S4, V0.S4, V3.S4
	SSHR_S(3, 3, 3)
	SMAX_S(3, 3, 24)
	SMIN_S(3, 3, 19)          // centre
	VSHL $3, V3.S4, V6.S4
	VSUB V6.S4, V0.S4, V0.S4  // off
	VADD V5.S4, V5.S4, V6.S4
	VADD V25.S4, V6.S4, V6.S4 // step
	LOG(7, 6)
	SSHR_S(8, 0, 31)          // flip
	LOG(4, 4)
	SSHR_S(1, 1, 3)
	VADD V4.S4, V1.S4, V1.S4
	VSUB V7.S4, V1.S4, V1.S4
	VADD V23.S4, V1.S4, V1.S4 // scale

	VCMEQ V24.S4, V5.S4, V9.S4    // whether exact
	VSUB  V3.S4, V19.S4, V10.S4
	SMIN_S(10, 10, 3)             // room
	VADD  V10.S4, V10.S4, V11.S4
	VADD  V25.S4, V11.S4, V11.S4
	SMIN_S(11, 11, 30)
	VAND  V9.B16, V11.B16, V11.B16 // near
	CMGT_S(10, 10, 5)             // whether inner
	CMGT_S(12, 3, 5)
	VEOR  V12.B16, V0.B16, V13.B16
	VSUB  V13.S4, V12.S4, V12.S4  // beyond
	VSHL  $2, V6.S4, V6.S4
	VADD  V6.S4, V12.S4, V12.S4
	SMAX_S(12, 12, 25)
	LOG(12, 12)
	VSUB  V7.S4, V12.S4, V12.S4
	VSUB  V1.S4, V12.S4, V12.S4
	SSHR_S(12, 12, 7)
	VADD  V28.S4, V12.S4, V12.S4
	SMAX_S(12, 12, 27)
	SMIN_S(12, 12, 29)
	VEOR  V8.B16, V0.B16, V0.B16
	VAND  V9.B16, V0.B16, V0.B16
	VBIT  V10.B16, V0.B16, V12.B16 // place

	SSHR_S(1, 1, 5)
	SMAX_S(1, 1, 24)
	SMIN_S(1, 1, 31)              // level
	SSHR_S(2, 2, 10)
	SMAX_S(2, 2, 24)
	SMIN_S(2, 2, 26)              // tail
	VADD    V1.S4, V2.S4, V2.S4
	VADD    V1.S4, V1.S4, V1.S4
	VADD    V1.S4, V2.S4, V2.S4
	VSLI    $3, V2.S4, V12.S4
	SQXTN(12, 12)
	FMOVD.P F12, 8(R1)
	VSLI    $16, V8.S4, V3.S4
	VSLI    $24, V11.S4, V3.S4
	VST1.P  [V3.S4], 16(R0)

	// After a whole Vec, go on to the next block of outputs.
	ADD  $8, R2
	SUB  $4, R6
	TST  $15, R6
	BNE  quad
	ADD  $96, R2
	CBNZ R6, quad
	RET

// func differencesNEON(dst, field *int16, taps *int32, at, vecs, count, stride int)
TEXT ·differencesNEON(SB), NOSPLIT, $0-56
	MOVD dst+0(FP), R0
	MOVD field+8(FP), R1
	MOVD at+24(FP), R4
	MOVD vecs+32(FP), R5
	MOVD stride+48(FP), R6

vec:
	MOVD taps+16(FP), R9
	MOVD count+40(FP), R7
	MOVD R0, R2

tap:
	TAP
	VST1.P [V1.H8, V2.H8], 32(R2)
	SUBS   $1, R7
	BGT    tap

	ADD  R6<<5, R0
	ADD  $16, R4
	SUBS $1, R5
	BGT  vec
	RET

// func logsNEON(rows *int16, n, floor, less int)
TEXT ·logsNEON(SB), NOSPLIT, $0-32
	MOVD rows+0(FP), R0
	MOVD n+8(FP), R1
	LSL  $1, R1
	MOVD floor+16(FP), R2
	VDUP R2, V6.H8
	MOVD less+24(FP), R2
	ADD  $(127<<7), R2   // a float's exponent bias
	VDUP R2, V7.H8

half:
	VLD1   (R0), [V0.H8]
	ABS_H(0, 0)
	VADD   V6.H8, V0.H8, V0.H8
	VUXTL  V0.H4, V1.S4
	VUXTL2 V0.H8, V2.S4
	SCVTF_S(1, 1)
	SCVTF_S(2, 2)
	VUZP2  V2.H8, V1.H8, V0.H8
	VSUB   V7.H8, V0.H8, V0.H8
	VST1.P [V0.H8], 16(R0)
	SUBS   $1, R1
	BGT    half
	RET

#define CLEAR4 \
	VEOR V16.B16, V16.B16, V16.B16; \
	VEOR V17.B16, V17.B16, V17.B16; \
	VEOR V18.B16, V18.B16, V18.B16; \
	VEOR V19.B16, V19.B16, V19.B16

// func weighNEON(sums *int32, terms, weights *int16, blocks, count, stride int)
TEXT ·weighNEON(SB), NOSPLIT, $0-48
	MOVD sums+0(FP), R0
	MOVD terms+8(FP), R1
	MOVD weights+16(FP), R2
	MOVD blocks+24(FP), R3
	MOVD stride+40(FP), R6

block:
	CLEAR4
	MOVD count+32(FP), R4
	MOVD R2, R5

term:
	VLD1.P 32(R1), [V0.H8, V1.H8]
	VLD1.P 32(R5), [V2.H8, V3.H8]
	SMLAL(16, 0, 2)
	SMLAL2(17, 0, 2)
	SMLAL(18, 1, 3)
	SMLAL2(19, 1, 3)
	SUBS   $1, R4
	BGT    term

	VST1.P [V16.S4, V17.S4, V18.S4, V19.S4], 64(R0)
	ADD    R6<<5, R2
	SUBS   $1, R3
	BGT    block
	RET

// func clampNEON(rows, limit *int16, n int)
TEXT ·clampNEON(SB), NOSPLIT, $0-24
	MOVD rows+0(FP), R0
	MOVD limit+8(FP), R1
	MOVD n+16(FP), R2
	VLD1 (R1), [V4.H8, V5.H8]
	VEOR V7.B16, V7.B16, V7.B16
	VSUB V4.H8, V7.H8, V6.H8
	VSUB V5.H8, V7.H8, V7.H8

row:
	VLD1   (R0), [V0.H8, V1.H8]
	SMAX_H(0, 0, 6)
	SMAX_H(1, 1, 7)
	SMIN_H(0, 0, 4)
	SMIN_H(1, 1, 5)
	VST1.P [V0.H8, V1.H8], 32(R0)
	SUBS   $1, R2
	BGT    row
	RET

// func gateNEON(slopes, values *int16, n int)
TEXT ·gateNEON(SB), NOSPLIT, $0-24
	MOVD slopes+0(FP), R0
	MOVD values+8(FP), R1
	MOVD n+16(FP), R2
	VEOR V7.B16, V7.B16, V7.B16

row:
	VLD1   (R0), [V0.H8, V1.H8]
	VLD1.P 32(R1), [V2.H8, V3.H8]
	CMGT_H(2, 2, 7)
	CMGT_H(3, 3, 7)
	VAND   V2.B16, V0.B16, V0.B16
	VAND   V3.B16, V1.B16, V1.B16
	VST1.P [V0.H8, V1.H8], 32(R0)
	SUBS   $1, R2
	BGT    row
	RET

// PRODUCTS adds the products of the Vecs from registers x and y to sum.
#define PRODUCTS(sum, x, y) \
	SMLAL(sum, x, y);     \
	SMLAL2(sum, x, y);    \
	SMLAL(sum, x+1, y+1); \
	SMLAL2(sum, x+1, y+1)

#define FOUR_PRODUCTS(sums, x) \
	PRODUCTS(sums, x, 20);   \
	PRODUCTS(sums+1, x, 22); \
	PRODUCTS(sums+2, x, 24); \
	PRODUCTS(sums+3, x, 26)

// func outerNEON(sums *int32, slopes, values *int16, blocks, in, out int)
// It takes two outputs and four inputs at a time.
TEXT ·outerNEON(SB), NOSPLIT, $0-48
	MOVD sums+0(FP), R0
	MOVD slopes+8(FP), R1
	MOVD in+32(FP), R10
	MOVD out+40(FP), R3
	LSL  $5, R3, R11
	LSL  $5, R10, R12
	SUB  $64, R12

outputs:
	MOVD values+16(FP), R2
	MOVD R10, R4
	ADD  R10<<2, R0, R8

inputs:
	CLEAR4
	VEOR V4.B16, V4.B16, V4.B16
	VEOR V5.B16, V5.B16, V5.B16
	VEOR V6.B16, V6.B16, V6.B16
	VEOR V7.B16, V7.B16, V7.B16
	MOVD blocks+24(FP), R5
	MOVD R1, R6
	MOVD R2, R7

block:
	VLD1.P (R6)(R11), [V0.H8, V1.H8, V2.H8, V3.H8]
	VLD1.P 64(R7), [V20.H8, V21.H8, V22.H8, V23.H8]
	VLD1.P (R7)(R12), [V24.H8, V25.H8, V26.H8, V27.H8]
	FOUR_PRODUCTS(16, 0)
	FOUR_PRODUCTS(4, 2)
	SUBS   $1, R5
	BGT    block

	VADDP  V17.S4, V16.S4, V16.S4
	VADDP  V19.S4, V18.S4, V18.S4
	VADDP  V18.S4, V16.S4, V16.S4
	VST1.P [V16.S4], 16(R0)
	VADDP  V5.S4, V4.S4, V4.S4
	VADDP  V7.S4, V6.S4, V6.S4
	VADDP  V6.S4, V4.S4, V4.S4
	VST1.P [V4.S4], 16(R8)
	ADD    $128, R2
	SUBS   $4, R4
	BGT    inputs

	MOVD R8, R0
	ADD  $64, R1
	SUBS $2, R3
	BGT  outputs
	RET

#define SPLAT_S(value, v) \
	MOVD value, R7; \
	VDUP R7, v.S4

// func descendNEON(weights *int16, fine, usual, slopes *int32, n, rate, memory int)
TEXT ·descendNEON(SB), NOSPLIT, $0-56
	MOVD weights+0(FP), R0
	MOVD fine+8(FP), R1
	MOVD usual+16(FP), R2
	MOVD slopes+24(FP), R3
	MOVD n+32(FP), R4
	MOVD rate+40(FP), R7
	VDUP R7, V16.S4
	MOVD memory+48(FP), R7
	NEG  R7, R7
	VDUP R7, V17.S4
	SPLAT_S($8, V18)
	SPLAT_S($30, V19)
	SPLAT_S($1, V20)
	SPLAT_S($-2048, V21)
	SPLAT_S($2048, V22)
	SPLAT_S($(1-(1<<27)), V23)
	SPLAT_S($((1<<27)-1), V24)

four:
	VLD1.P 16(R3), [V0.S4]
	VLD1   (R2), [V1.S4]
	VLD1   (R1), [V2.S4]
	SSHR_S(0, 0, 2)
	SSHR_S(3, 1, 7)
	VORR   V18.B16, V3.B16, V3.B16
	CLZ_S(3, 3)
	VSUB   V19.S4, V3.S4, V3.S4
	SSHL_S(3, 0, 3)
	VADD   V20.S4, V3.S4, V3.S4
	SSHR_S(3, 3, 1)
	SMAX_S(3, 3, 21)
	SMIN_S(3, 3, 22)
	ABS_S(0, 0)
	VSUB   V1.S4, V0.S4, V0.S4
	SSHL_S(0, 0, 17)
	VADD   V0.S4, V1.S4, V1.S4
	VST1.P [V1.S4], 16(R2)
	MUL_S(3, 3, 16)
	SSHR_S(3, 3, 8)
	VSUB   V3.S4, V2.S4, V2.S4
	SMAX_S(2, 2, 23)
	SMIN_S(2, 2, 24)
	VST1.P [V2.S4], 16(R1)
	SQSHRN(2, 2, 12)
	VST1.P [V2.H4], 8(R0)
	SUBS   $4, R4
	BGT    four
	RET
