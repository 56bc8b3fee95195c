// The NEON instructions that Go's assembler lacks. Operands are register
// numbers in Arm's order, the destination first. H is eight 16-bit lanes and S
// four 32-bit ones; a 2 takes or fills the upper half.

#define OP2(code, d, n) WORD $((code) | ((n)<<5) | (d))
#define OP3(code, d, n, m) WORD $((code) | ((m)<<16) | ((n)<<5) | (d))

#define SQSUB_H(d, n, m) OP3(0x4e602c00, d, n, m)
#define SMAX_H(d, n, m) OP3(0x4e606400, d, n, m)
#define SMIN_H(d, n, m) OP3(0x4e606c00, d, n, m)
#define CMGT_H(d, n, m) OP3(0x4e603400, d, n, m)
#define SQABS_H(d, n) OP2(0x4e607800, d, n)
#define ABS_H(d, n) OP2(0x4e60b800, d, n)

#define SMAX_S(d, n, m) OP3(0x4ea06400, d, n, m)
#define SMIN_S(d, n, m) OP3(0x4ea06c00, d, n, m)
#define CMGT_S(d, n, m) OP3(0x4ea03400, d, n, m)
#define SSHL_S(d, n, m) OP3(0x4ea04400, d, n, m)
#define SSHR_S(d, n, bits) OP3(0x4f000400, d, n, 64-bits)
#define MUL_S(d, n, m) OP3(0x4ea09c00, d, n, m)
#define ABS_S(d, n) OP2(0x4ea0b800, d, n)
#define CLZ_S(d, n) OP2(0x6ea04800, d, n)
#define SCVTF_S(d, n) OP2(0x4e21d800, d, n)
#define FCVTZS_S(d, n) OP2(0x4ea1b800, d, n)
#define FDIV_S(d, n, m) OP3(0x6e20fc00, d, n, m)

// From 16 bits to 32.
#define SXTL(d, n) OP2(0x0f10a400, d, n)
#define SMULL(d, n, m) OP3(0x0e60c000, d, n, m)
#define SMULL2(d, n, m) OP3(0x4e60c000, d, n, m)
#define SMLAL(d, n, m) OP3(0x0e608000, d, n, m)
#define SMLAL2(d, n, m) OP3(0x4e608000, d, n, m)

// These multiply by lane i of V0.
#define LANE(i) (((i)>>2)<<11 | ((i)&3)<<20)
#define SMLAL_V0(d, n, i) OP2(0x0f402000 | LANE(i), d, n)
#define SMLAL2_V0(d, n, i) OP2(0x4f402000 | LANE(i), d, n)

// From 32 bits to 16, saturating.
#define SQXTN(d, n) OP2(0x0e614800, d, n)
#define SQXTN2(d, n) OP2(0x4e614800, d, n)
#define SQSHRN(d, n, bits) OP3(0x0f009400, d, n, 32-bits)
#define SQSHRN2(d, n, bits) OP3(0x4f009400, d, n, 32-bits)
