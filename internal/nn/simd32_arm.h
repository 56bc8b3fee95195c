// The ARMv6 instructions that Go's assembler lacks. Operands are register numbers
// in Arm's order, the destination first. Most treat a register as two halves of 16 bits.

// d = a + the products of the lower halves of n and m, of their upper halves, or both.
#define SMLABB(d, n, m, a) WORD $(0xe1000080 | (d)<<16 | (a)<<12 | (m)<<8 | (n))
#define SMLATT(d, n, m, a) WORD $(0xe10000e0 | (d)<<16 | (a)<<12 | (m)<<8 | (n))
#define SMLAD(d, n, m, a) WORD $(0xe7000010 | (d)<<16 | (a)<<12 | (m)<<8 | (n))

// d = a + the upper half of n times the lower half of m.
#define SMLATB(d, n, m, a) WORD $(0xe10000a0 | (d)<<16 | (a)<<12 | (m)<<8 | (n))

// d gets the lower halves of n and m, or their upper halves, with n's below.
#define LOWERS(d, n, m) WORD $(0xe6800810 | (n)<<16 | (d)<<12 | (m))
#define UPPERS(d, n, m) WORD $(0xe6800850 | (m)<<16 | (d)<<12 | (n))

// d = the lower half of n, without a sign.
#define UXTH(d, n) WORD $(0xe6ff0070 | (d)<<12 | (n))

// d = n, saturated to so many bits with a sign, that after a shift, or without a sign.
#define SSAT(d, bits, n) WORD $(0xe6a00010 | ((bits)-1)<<16 | (d)<<12 | (n))
#define SSAT_ASR(d, bits, n, shift) WORD $(0xe6a00050 | ((bits)-1)<<16 | (d)<<12 | (shift)<<7 | (n))
#define USAT(d, bits, n) WORD $(0xe6e00010 | (bits)<<16 | (d)<<12 | (n))

// The halves of n less those of m, saturating or wrapping, and their sum.
#define QSUB16(d, n, m) WORD $(0xe6200f70 | (n)<<16 | (d)<<12 | (m))
#define SSUB16(d, n, m) WORD $(0xe6100f70 | (n)<<16 | (d)<<12 | (m))
#define UADD16(d, n, m) WORD $(0xe6500f10 | (n)<<16 | (d)<<12 | (m))

// d gets the halves of n where the last SSUB16 was not negative, and else those of m.
#define SEL(d, n, m) WORD $(0xe6800fb0 | (n)<<16 | (d)<<12 | (m))

#define MAX16(d, n, m, spare) SSUB16(spare, n, m); SEL(d, n, m)
#define MIN16(d, n, m, spare) SSUB16(spare, n, m); SEL(d, m, n)
