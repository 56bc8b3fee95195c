//go:build !noasm

package nn

func differences(dst []Vec, stride int, field []int16, at int, taps []Tap) {
	differencesNEON(&dst[0][0], &field[0], &taps[0].a, at, len(dst)/stride, len(taps), stride)
}

func logs(rows []Vec, floor, less int32) { logsNEON(&rows[0][0], len(rows), int(floor), int(less)) }

func weigh(sums [][Lanes]int32, terms, weights []Vec, count, stride int) {
	weighNEON(&sums[0][0], &terms[0][0], &weights[0][0], len(sums), count, stride)
}

func clamp(rows []Vec, limit *Vec) { clampNEON(&rows[0][0], &limit[0], len(rows)) }

func gate(slopes, values []Vec) { gateNEON(&slopes[0][0], &values[0][0], len(slopes)) }

func outer(sums []int32, slopes, values []Vec, in, out int) {
	outerNEON(&sums[0], &slopes[0][0], &values[0][0], len(values)/in, in, out)
}

func descend(weights []int16, fine, usual, slopes []int32, rate int32, memory int) {
	descendNEON(&weights[0], &fine[0], &usual[0], &slopes[0], len(weights), int(rate), memory)
}

//go:noescape
func descendNEON(weights *int16, fine, usual, slopes *int32, n, rate, memory int)

//go:noescape
func differencesNEON(dst, field *int16, taps *int32, at, vecs, count, stride int)

//go:noescape
func logsNEON(rows *int16, n, floor, less int)

//go:noescape
func weighNEON(sums *int32, terms, weights *int16, blocks, count, stride int)

//go:noescape
func clampNEON(rows, limit *int16, n int)

//go:noescape
func gateNEON(slopes, values *int16, n int)

//go:noescape
func outerNEON(sums *int32, slopes, values *int16, blocks, in, out int)
