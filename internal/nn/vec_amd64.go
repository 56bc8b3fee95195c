//go:build !noasm

package nn

import "golang.org/x/sys/cpu"

// HasVectors says whether the kernels that asm/lanes writes can run.
var HasVectors = cpu.X86.HasAVX2

func dense(dst, src []Vec, weights []int16, bias []int32, in, shift int, floor int16, _ int) {
	if !cpu.X86.HasAVX2 {
		denseTwin(dst, src, weights, bias, in, shift, floor)
		return
	}
	if cpu.X86.HasAVX512VNNI && cpu.X86.HasAVX512BW {
		denseVNNI(&dst[0][0], &src[0][0], &weights[0], &bias[0], len(dst)/len(bias), in, len(bias), shift, int(floor))
		return
	}
	denseAVX2(&dst[0][0], &src[0][0], &weights[0], &bias[0], len(dst)/len(bias), in, len(bias), shift, int(floor))
}

func blend(dst, field []int16, at int, taps []Tap, weights []int16, bias int32, low, high int16, absolute bool) {
	switch {
	case !cpu.X86.HasAVX2:
		blendTwin(dst, field, at, taps, weights, bias, low, high, absolute)
	case absolute:
		spreadAVX2(&dst[0], &field[0], &taps[0].a, &weights[0], at, len(dst)/Lanes, len(taps), int(bias), int(low), int(high))
	default:
		blendAVX2(&dst[0], &field[0], &taps[0].a, &weights[0], at, len(dst)/Lanes, len(taps), int(bias), int(low), int(high))
	}
}

func features(dst []Vec, stride int, field []int16, at int, taps []Tap, activity []int16) {
	if !cpu.X86.HasAVX2 {
		featuresTwin(dst, stride, field, at, taps, activity)
		return
	}
	featuresAVX2(&dst[0][0], &field[0], &taps[0].a, &activity[0], at, len(activity)/Lanes, len(taps), stride)
}

func dot(a, b []Vec, stride int) int32 {
	if !cpu.X86.HasAVX2 {
		return dotTwin(a, b, stride)
	}
	return dotAVX2(&a[0][0], &b[0][0], (len(a)-1)/stride+1, stride)
}

func ransDecode(tokens, contexts, starts []uint16, last int, states *[4]uint64, words []uint32) int {
	if !cpu.X86.HasAVX2 {
		return ransDecodeTwin(tokens, contexts, starts, last, states, words)
	}
	return ransDecodeAVX2(&tokens[0], &contexts[0], &starts[0], &states[0], &words[0], len(contexts), last)
}

func head(forecasts []Forecast, contexts []uint16, outputs []Vec, guesses, activity, slack []int16, h *Head) {
	if !cpu.X86.HasAVX2 {
		headTwin(forecasts, contexts, outputs, guesses, activity, slack, h)
		return
	}
	headAVX2(&forecasts[0].Centre, &contexts[0], &outputs[0][0], &guesses[0], &activity[0], &slack[0],
		len(guesses), int(h.Most), int(h.Origin), int(MeanBits-h.Up)&3)
}
