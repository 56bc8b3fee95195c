package jpeg

import (
	"bytes"
	"compress/flate"
	_ "embed"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/edged/edged/codec/container"
)

//go:embed priors.bin
var embeddedPriors []byte

// A priorSet holds the models that coding starts from: for the first component,
// the second, and any later one.
type priorSet [3]model

// priorShift is how many low bits of each parameter are not stored.
const priorShift = 9

var priors = sync.OnceValue(loadPriors)

func loadPriors() *priorSet {
	data, err := io.ReadAll(flate.NewReader(bytes.NewReader(embeddedPriors)))
	if err != nil {
		return new(priorSet)
	}
	set := new(priorSet)
	for p := range set.parameters {
		v, n := binary.Varint(data)
		*p, data = int32(v)<<priorShift, data[n:]
	}
	return set
}

// models returns a copy of the priors for each of n components.
func (s *priorSet) models(n int) []*model {
	models := make([]*model, n)
	for i := range models {
		m := s[min(i, len(s)-1)]
		models[i] = &m
	}
	return models
}

func (s *priorSet) parameters(yield func(*int32) bool) {
	each := func(list []int32) {
		for i := range list {
			yield(&list[i])
		}
	}
	for i := range s {
		m := &s[i]
		for k := range m.mean {
			each(m.mean[k][:])
			each(m.scale[k][:])
		}
		for t := range m.size {
			for j := range m.size[t] {
				each(m.size[t][j][:])
			}
		}
		for t := range m.sign {
			each(m.sign[t][:])
		}
		for t := range m.more {
			each(m.more[t][:])
		}
		for t := range m.low {
			each(m.low[t][:])
		}
	}
}

// Train learns priors from JPEG files, and returns them as priors.bin holds them.
// The files should be many, small and shuffled, so that the last few do not
// outweigh the rest.
func Train(files [][]byte) ([]byte, error) {
	set := new(priorSet)
	for i, file := range files {
		p, err := open(file, 0, container.NewAllowance(1<<30))
		if err != nil {
			return nil, err
		}
		s := newStrip(p, 0, p.cols, []*model{&set[0], &set[1], &set[2], &set[2]})
		left := int32(64 * (len(files) - i) / len(files))
		s.firstRate = 2 + left*left/64
		s.lastRate = s.firstRate
		if _, err := p.encode(file, []*strip{s}); err != nil {
			return nil, err
		}
	}
	var data []byte
	for p := range set.parameters {
		data = binary.AppendVarint(data, int64((*p+1<<(priorShift-1))>>priorShift))
	}
	var out bytes.Buffer
	w, err := flate.NewWriter(&out, flate.BestCompression)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
