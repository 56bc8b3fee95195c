package png

// The row filters. Each predicts a byte from those at the same place in the
// pixels to its left, above it, and above to the left.
const (
	filterNone = iota
	filterSub
	filterUp
	filterAverage
	filterPaeth
)

// unfilter turns a filtered row into its bytes. A pixel takes step bytes.
func unfilter(filter byte, row, above []byte, step int) {
	above = above[:len(row)]
	switch filter {
	case filterSub:
		for i := step; i < len(row); i++ {
			row[i] += row[i-step]
		}
	case filterUp:
		for i, b := range above {
			row[i] += b
		}
	case filterAverage:
		for i := range step {
			row[i] += above[i] / 2
		}
		for i := step; i < len(row); i++ {
			row[i] += byte((uint(row[i-step]) + uint(above[i])) / 2)
		}
	case filterPaeth:
		for i := range step {
			row[i] += above[i]
		}
		for i := step; i < len(row); i++ {
			row[i] += paeth(int(row[i-step]), int(above[i]), int(above[i-step]))
		}
	}
}

// applyFilter is the inverse of unfilter, and writes to dst.
func applyFilter(filter byte, dst, row, above []byte, step int) {
	dst, above = dst[:len(row)], above[:len(row)]
	copy(dst, row)
	switch filter {
	case filterSub:
		for i := step; i < len(row); i++ {
			dst[i] -= row[i-step]
		}
	case filterUp:
		for i, b := range above {
			dst[i] -= b
		}
	case filterAverage:
		for i := range step {
			dst[i] -= above[i] / 2
		}
		for i := step; i < len(row); i++ {
			dst[i] -= byte((uint(row[i-step]) + uint(above[i])) / 2)
		}
	case filterPaeth:
		for i := range step {
			dst[i] -= above[i]
		}
		for i := step; i < len(row); i++ {
			dst[i] -= paeth(int(row[i-step]), int(above[i]), int(above[i-step]))
		}
	}
}

// paeth picks the neighbour nearest to left+above-corner. It chooses by masks,
// because on a noisy scan no branch here could be predicted.
func paeth(left, above, corner int) byte {
	lo, hi := min(left, above), max(left, above)
	threshold := 3*corner - left - above
	pick := lo ^ (lo^corner)&((threshold-hi)>>31)
	return byte(hi ^ (hi^pick)&((lo-threshold)>>31))
}
