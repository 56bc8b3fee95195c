package entropy

// Terms are log-odds in units of 1/1024, of any value, picked by a hash of a
// context. A bit is coded by the sum of several, and each then takes a gradient step.
type Terms [1 << termBits]int16

const termBits = 14

// MaxContexts is the most contexts that a bit can have.
const MaxContexts = 8

// Summed codes a bit by the terms of its contexts, which are below 1<<29. A term
// moves by up to rate/16.
func (c Coder) Summed(t *Terms, contexts []uint32, rate int32, bit int) int {
	var picked [MaxContexts]*int16
	var odds int32
	for i, context := range contexts {
		picked[i] = &t[(context*MaxContexts+uint32(i))*0x9e3779b1>>(32-termBits)]
		odds += int32(*picked[i])
	}
	chance := Logistic.At(odds<<(OddsShift-10))>>(TotalBits-ChanceBits) | 1
	if c.dec != nil {
		bit = c.dec.DecodeChance(uint32(chance))
	} else {
		c.enc.EncodeChance(uint32(chance), bit)
	}
	step := int16(((int32(bit)<<ChanceBits-chance)*rate + 1<<9) >> 10)
	for _, term := range picked[:len(contexts)] {
		*term += step
	}
	return bit
}
