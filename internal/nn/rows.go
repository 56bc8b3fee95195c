package nn

// Differences writes a block of stride rows for each Vec of lanes from position
// at of field. A block's first rows are the taps.
func (s *Stencil) Differences(dst []Vec, stride int, field []int16, at int) {
	s.check(field, at, len(dst)/stride)
	if stride < len(s.taps) || len(dst)%stride != 0 {
		panic("nn: a block is too short for its taps")
	}
	differences(dst, stride, field, at, s.taps)
}

func differencesTwin(dst []Vec, stride int, field []int16, at int, taps []Tap) {
	for ; len(dst) > 0; dst, at = dst[stride:], at+Lanes {
		for i, t := range taps {
			a, b := t.cells(field, at)
			for lane := range Lanes {
				dst[i][lane] = saturate(int32(a[lane]) - int32(b[lane]))
			}
		}
	}
}

// Logs replaces each value v by the Log2 of |v|+floor, less that of 4·floor,
// which brings usual values near zero. floor must be positive.
func Logs(rows []Vec, floor int16) {
	if len(rows) > 0 {
		logs(rows, int32(floor), Log2(4*int32(floor)))
	}
}

func logsTwin(rows []Vec, floor, less int32) {
	for i := range rows {
		for lane, v := range &rows[i] {
			rows[i][lane] = int16(Log2(max(int32(v), -int32(v))+floor) - less)
		}
	}
}

// Weigh sets each lane of sums to the sum of its terms times its weights, which
// wraps at 32 bits. Both have a block for each of sums. A block of terms has an
// even number of rows, and a block of weights at least as many.
func Weigh(sums [][Lanes]int32, terms, weights []Vec) {
	count, stride := len(terms)/len(sums), len(weights)/len(sums)
	if count < 2 || count%2 != 0 || stride < count {
		panic("nn: terms and weights do not match")
	}
	weigh(sums, terms, weights, count, stride)
}

func weighTwin(sums [][Lanes]int32, terms, weights []Vec, count, stride int) {
	for b := range sums {
		var sum [Lanes]int32
		for j := range count {
			t, w := &terms[b*count+j], &weights[b*stride+j]
			for lane := range sum {
				sum[lane] += int32(t[lane]) * int32(w[lane])
			}
		}
		sums[b] = sum
	}
}

// Clamp brings each lane of rows within ± that of limit, which is not negative.
func Clamp(rows []Vec, limit *Vec) {
	if len(rows) > 0 {
		clamp(rows, limit)
	}
}

func clampTwin(rows []Vec, limit *Vec) {
	for i := range rows {
		for lane, most := range limit {
			rows[i][lane] = min(max(rows[i][lane], -most), most)
		}
	}
}

// gateTwin clears the slopes of the units that a ReLU has cut off.
func gateTwin(slopes, values []Vec) {
	for i := range slopes {
		for lane, v := range &values[i] {
			slopes[i][lane] &= int16(-int32(v) >> 31)
		}
	}
}

// outerTwin sets sums[o*in+i] to the dot product of row o of the blocks of
// slopes and row i of the blocks of values. in is a multiple of 8, and out is even.
func outerTwin(sums []int32, slopes, values []Vec, in, out int) {
	for o := range out {
		for i := range in {
			sums[o*in+i] = 0
			for b := range len(values) / in {
				sums[o*in+i] += dotTwin(slopes[b*out+o:][:1], values[b*in+i:][:1], 1)
			}
		}
	}
}
