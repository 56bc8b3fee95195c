//go:build !noasm

package nn

// HasVectors says whether the kernels that asm/lanes writes can run. Every arm64
// processor that runs Go has NEON.
const HasVectors = true

func dense(dst, src []Vec, weights []int16, bias []int32, in, shift int, floor int16, n int) {
	denseNEON(&dst[0][0], &src[0][0], &weights[0], &bias[0], n, in, len(bias), shift, int(floor))
}

func blend(dst, field []int16, at int, taps []Tap, weights []int16, bias int32, low, high int16, absolute bool) {
	blendNEON(&dst[0], &field[0], &taps[0].a, &weights[0], at, len(dst)/Lanes, len(taps), int(bias), int(low), int(high), absolute)
}

func features(dst []Vec, stride int, field []int16, at int, taps []Tap, activity []int16) {
	featuresNEON(&dst[0][0], &field[0], &taps[0].a, &activity[0], at, len(activity)/Lanes, len(taps), stride)
}

func dot(a, b []Vec, stride int) int32 {
	return dotNEON(&a[0][0], &b[0][0], (len(a)-1)/stride+1, stride)
}

func ransDecode(tokens, contexts, starts []uint16, last int, states *[4]uint64, words []uint32) int {
	return ransDecodeNEON(&tokens[0], &contexts[0], &starts[0], &states[0], &words[0], len(contexts), last)
}

func head(forecasts []Forecast, contexts []uint16, outputs []Vec, guesses, activity, slack []int16, h *Head) {
	headNEON(&forecasts[0].Centre, &contexts[0], &outputs[0][0], &guesses[0], &activity[0], &slack[0],
		len(guesses), int(h.Most), int(h.Origin), int(MeanBits-h.Up)&3)
}

//go:noescape
func denseNEON(dst, src, weights *int16, bias *int32, n, in, out, shift, floor int)

//go:noescape
func blendNEON(dst, field *int16, taps *int32, weights *int16, at, vecs, count, bias, low, high int, absolute bool)

//go:noescape
func featuresNEON(dst, field *int16, taps *int32, activity *int16, at, vecs, count, stride int)

//go:noescape
func dotNEON(a, b *int16, blocks, stride int) int32

//go:noescape
func ransDecodeNEON(tokens, contexts, starts *uint16, states *uint64, words *uint32, n, last int) int

//go:noescape
func headNEON(forecasts, contexts *uint16, outputs, guesses, activity, slack *int16, n, most, origin, finer int)
