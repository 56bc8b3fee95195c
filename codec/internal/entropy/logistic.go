package entropy

// The argument of a Curve has so many fraction bits, and is cut off at ±16.
const (
	OddsShift = 13
	OddsLimit = 16<<OddsShift - 1
)

// A Curve holds the logistic function in steps of 1/32, in units of 1/Total.
type Curve [1025]int32

// Logistic is that curve.
var Logistic = func() (t Curve) {
	const one, step = 1 << 30, 1040706261 // step is one/e^(1/32)
	against := int64(one)
	for i := range 513 {
		c := int32(min(one<<TotalBits/(one+against), Total-1))
		t[512+i], t[512-i] = c, Total-c
		against = against * step >> 30
	}
	return t
}()

// At never falls as odds grow, and lies strictly between 0 and Total.
func (c *Curve) At(odds int32) int32 {
	at := min(max(odds, -OddsLimit), OddsLimit) + (OddsLimit + 1)
	i := at >> 8 & 1023
	return c[i] + (c[i+1]-c[i])*(at&255)>>8
}
