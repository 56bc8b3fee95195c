package entropy

// The argument of Logistic has so many fraction bits, and is cut off at ±16.
const (
	OddsShift = 13
	OddsLimit = 16<<OddsShift - 1
)

// curve is the logistic function in steps of 1/32, in units of 1/Total.
var curve = func() (t [1025]int32) {
	const one, step = 1 << 30, 1040706261 // step is one/e^(1/32)
	against := int64(one)
	for i := range 513 {
		c := int32(min(one<<TotalBits/(one+against), Total-1))
		t[512+i], t[512-i] = c, Total-c
		against = against * step >> 30
	}
	return t
}()

// Logistic never falls as odds grow, and lies strictly between 0 and Total.
func Logistic(odds int64) int64 {
	at := min(max(odds, -OddsLimit), OddsLimit) + OddsLimit + 1
	i := at >> 8 & 1023
	return int64(curve[i] + (curve[i+1]-curve[i])*int32(at&255)>>8)
}
