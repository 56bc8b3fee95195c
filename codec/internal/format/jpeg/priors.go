package jpeg

import (
	_ "embed"
	"encoding/binary"
	"sync"

	"github.com/edged/edged/codec/container"
)

// embeddedPriors was made from the training images of the corpus by
//
//	go run ./codec/internal/format/jpeg/mkpriors codec/internal/format/jpeg/priors.bin \
//		train/photo train/photo train/photo train/photo train/text
//
// with cjpeg from libjpeg-turbo 2.1.5.
//
//go:embed priors.bin
var embeddedPriors []byte

// A priorSet holds the models that coding starts from: for the first component,
// the second, and any later one.
type priorSet [3]model

var priors = sync.OnceValue(func() *priorSet { return loadPriors(embeddedPriors) })

func loadPriors(data []byte) *priorSet {
	set := new(priorSet)
	set.visit(func(int32) int32 {
		v, n := binary.Varint(data)
		data = data[n:]
		return int32(v) << priorShift
	})
	return set
}

// priorShift is how many low bits of each parameter are not stored.
const priorShift = 5

// visit replaces each parameter by what f makes of it.
func (s *priorSet) visit(f func(int32) int32) {
	each := func(terms []odds) {
		for i, term := range terms {
			terms[i] = odds(f(int32(term)))
		}
	}
	for i := range s {
		m := &s[i]
		for k := range m.linear {
			for j, w := range m.linear[k] {
				m.linear[k][j] = f(w)
			}
		}
		for t := range m.size {
			for j, l := range &m.size[t] {
				m.size[t][j] = 0
				for lane := 0; lane < 64; lane += 16 {
					m.size[t][j] += ladder(f(int32(odds(l>>lane)))) << lane
				}
			}
		}
		for t := range m.more {
			each(m.more[t][:])
		}
		each(m.sign[:])
		each(m.half[:])
	}
}

// Train learns priors from JPEG files, and returns them as priors.bin holds them.
// The files should be many, small and shuffled, so that the last few do not
// outweigh the rest.
func Train(files [][]byte) ([]byte, error) {
	set := new(priorSet)
	for i, file := range files {
		mem := container.NewAllowance(maxFileSize)
		p, err := parse(file, 0, allScans)
		if err == nil {
			err = p.prepare(mem)
		}
		if err != nil {
			return nil, err
		}
		left := int32(64 * (len(files) - i) / len(files))
		rate := 2 + left*left/64
		s := newStrip(p, 0, p.cols, set)
		s.pace = pace{first: rate, last: rate}
		if _, err := p.encode(inMemory(file), []*strip{s}, nil, mem); err != nil {
			return nil, err
		}
		for c := range min(len(set), len(s.planes)) {
			set[c] = s.planes[c].model
		}
	}
	var data []byte
	set.visit(func(v int32) int32 {
		data = binary.AppendVarint(data, int64((v+1<<(priorShift-1))>>priorShift))
		return v
	})
	return data, nil
}
