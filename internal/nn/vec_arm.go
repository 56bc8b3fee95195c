//go:build arm.6 && !noasm

package nn

// These need no more than ARMv6, whose registers hold two lanes. Where that gains little, the twin serves.
var (
	features   = featuresTwin
	head       = headTwin
	ransDecode = ransDecodeTwin
)

func dense(dst, src []Vec, weights []int16, bias []int32, in, shift int, floor int16, n int) {
	spare := make([]uint32, 40)
	if in > len(spare) {
		spare = make([]uint32, in)
	}
	denseARM(&dst[0][0], &src[0][0], &weights[0], &bias[0], &spare[0], n, in, len(bias), shift, int(floor))
}

func blend(dst, field []int16, at int, taps []Tap, weights []int16, bias int32, low, high int16, absolute bool) {
	for ; len(dst) > 0; dst, at = dst[Lanes:], at+Lanes {
		var sums [Lanes]int32
		blendARM(&sums[0], &field[0], &taps[0].a, &weights[0], at, len(taps), absolute)
		narrowARM(&dst[0], &sums[0], int(bias), int(low), int(high))
	}
}

func dot(a, b []Vec, stride int) int32 {
	return dotARM(&a[0][0], &b[0][0], (len(a)-1)/stride+1, stride)
}

func differences(dst []Vec, stride int, field []int16, at int, taps []Tap) {
	for ; len(dst) > 0; dst, at = dst[stride:], at+Lanes {
		differencesARM(&dst[0][0], &field[0], &taps[0].a, at, len(taps))
	}
}

func logs(rows []Vec, floor, less int32) { logsARM(&rows[0][0], len(rows), int(floor), int(less)) }

func weigh(sums [][Lanes]int32, terms, weights []Vec, count, stride int) {
	clear(sums)
	for b := range sums {
		for lane := 0; lane < Lanes; lane += Lanes / 2 {
			weighARM(&sums[b][lane], &terms[b*count][lane], &weights[b*stride][lane], count)
		}
	}
}

func clamp(rows []Vec, limit *Vec) { clampARM(&rows[0][0], &limit[0], len(rows)) }

func gate(slopes, values []Vec) { gateARM(&slopes[0][0], &values[0][0], len(slopes)) }

func descend(weights []int16, fine, usual, slopes []int32, rate int32, memory int) {
	descendARM(&weights[0], &fine[0], &usual[0], &slopes[0], len(weights), int(rate), memory)
}

func outer(sums []int32, slopes, values []Vec, in, out int) {
	blocks := len(values) / in
	for o := range out {
		outerARM(&sums[o*in], &slopes[o][0], &values[0][0], blocks, in, out)
	}
}

//go:noescape
func denseARM(dst, src, weights *int16, bias *int32, spare *uint32, n, in, out, shift, floor int)

//go:noescape
func blendARM(sums *int32, field *int16, taps *int32, weights *int16, at, count int, absolute bool)

//go:noescape
func narrowARM(dst *int16, sums *int32, bias, low, high int)

//go:noescape
func descendARM(weights *int16, fine, usual, slopes *int32, n, rate, memory int)

//go:noescape
func dotARM(a, b *int16, blocks, stride int) int32

//go:noescape
func differencesARM(dst, field *int16, taps *int32, at, count int)

//go:noescape
func logsARM(rows *int16, n, floor, less int)

//go:noescape
func weighARM(sums *int32, terms, weights *int16, count int)

//go:noescape
func clampARM(rows, limit *int16, n int)

//go:noescape
func gateARM(slopes, values *int16, n int)

//go:noescape
func outerARM(sums *int32, slopes, values *int16, blocks, in, out int)
