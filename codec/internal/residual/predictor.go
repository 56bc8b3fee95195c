package residual

import (
	"encoding/binary"
	"errors"
)

// A linear predictor's weights travel as multiples of 1/weightOne.
const (
	weightOne = 256
	maxWeight = 4 * weightOne
)

// A predictor is what the encoder has chosen for one plane of a tile.
type predictor struct {
	// relative has the plane coded as its difference from the first plane.
	relative bool
	// drawn allows the tokens that name a known sample, which cost a photograph
	// more than they save it.
	drawn   bool
	weights []int16
}

const (
	relativeFlag = 1 << iota
	drawnFlag
)

func (l predictor) append(out []byte) []byte {
	flags := byte(0)
	if l.relative {
		flags |= relativeFlag
	}
	if l.drawn {
		flags |= drawnFlag
	}
	out = append(out, flags)
	for _, w := range l.weights {
		out = binary.AppendVarint(out, int64(w))
	}
	return out
}

var errPredictor = errors.New("a linear predictor is damaged")

func (s *sweep) readPredictor(p int, data []byte) (l predictor, rest []byte, err error) {
	if len(data) == 0 || data[0] > relativeFlag|drawnFlag || data[0]&relativeFlag != 0 && !s.canRelate(p) {
		return l, nil, errPredictor
	}
	l.relative, l.drawn, data = data[0]&relativeFlag != 0, data[0]&drawnFlag != 0, data[1:]
	for range stages[stageOf(p)].linear {
		w, size := binary.Varint(data)
		if size <= 0 || w < -maxWeight || w > maxWeight {
			return l, nil, errPredictor
		}
		l.weights, data = append(l.weights, int16(w)), data[size:]
	}
	return l, data, nil
}

// canRelate reports whether plane p less the first plane fits in a cell.
func (s *sweep) canRelate(p int) bool { return p > 0 && s.origin >= -1<<14+1 }
