//go:build !noasm

package nn

import "golang.org/x/sys/cpu"

func differences(dst []Vec, stride int, field []int16, at int, taps []Tap) {
	if !cpu.X86.HasAVX2 {
		differencesTwin(dst, stride, field, at, taps)
		return
	}
	differencesAVX2(&dst[0][0], &field[0], &taps[0].a, at, len(dst)/stride, len(taps), stride)
}

func logs(rows []Vec, floor, less int32) {
	if !cpu.X86.HasAVX2 {
		logsTwin(rows, floor, less)
		return
	}
	logsAVX2(&rows[0][0], len(rows), int(floor), int(less))
}

func weigh(sums [][Lanes]int32, terms, weights []Vec, count, stride int) {
	if !cpu.X86.HasAVX2 {
		weighTwin(sums, terms, weights, count, stride)
		return
	}
	weighAVX2(&sums[0][0], &terms[0][0], &weights[0][0], len(sums), count, stride)
}

func clamp(rows []Vec, limit *Vec) {
	if !cpu.X86.HasAVX2 {
		clampTwin(rows, limit)
		return
	}
	clampAVX2(&rows[0][0], &limit[0], len(rows))
}

func gate(slopes, values []Vec) {
	if !cpu.X86.HasAVX2 {
		gateTwin(slopes, values)
		return
	}
	gateAVX2(&slopes[0][0], &values[0][0], len(slopes))
}

func outer(sums []int32, slopes, values []Vec, in, out int) {
	if !cpu.X86.HasAVX2 {
		outerTwin(sums, slopes, values, in, out)
		return
	}
	outerAVX2(&sums[0], &slopes[0][0], &values[0][0], len(values)/in, in, out)
}

func descend(weights []int16, fine, usual, slopes []int32, rate int32, memory int) {
	if !cpu.X86.HasAVX2 {
		descendTwin(weights, fine, usual, slopes, rate, memory)
		return
	}
	descendAVX2(&weights[0], &fine[0], &usual[0], &slopes[0], len(weights), int(rate), memory)
}
