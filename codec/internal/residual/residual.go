package residual

// The limits of a tile.
const (
	MaxHeight = 256
	MaxPlanes = 4
)

// CellSide is the side of a cell of Tile.Exact.
const CellSide = 8

// A Tile is a part of an image that is coded without regard to the rest.
type Tile struct {
	Width, Height int
	Planes        []Plane
	// Guide is the autoencoder's picture of the first plane, with 255 for its
	// Max, or nil.
	Guide []uint8
	// Exact marks, row by row, the cells in which no tolerance applies, or is nil.
	Exact []bool
}

// A Plane is one channel of a tile.
type Plane struct {
	Pix       []uint16 // row by row
	Max       int      // no sample is greater; at least 1
	Tolerance int      // how far a decoded sample may be from the original
}

// Encode appends the coding of t to out, and replaces its samples by those that Decode will give.
func (m *Model) Encode(out []byte, t *Tile) []byte {
	s := newSweep(t)
	defer s.close()
	s.encoder.Expect(t.Width * t.Height * len(t.Planes))
	for p := range t.Planes {
		linear := s.fit(p)
		out = linear.append(out)
		net := m.nets()[stageOf(p)]
		s.encoder.Start(net.prior)
		s.encode(p, linear, net, s.encoder.Encode)
	}
	return s.encoder.Finish(out)
}

// encode passes the tokens of a plane to put, a diagonal at a time.
func (s *sweep) encode(p int, linear predictor, net *net, put func(contexts, tokens []uint16)) {
	s.begin(p, linear)
	for d := range s.diagonals {
		s.forecast(net, d)
		s.toTokens(d)
		put(s.contexts[:d.n], s.tokens[:d.n])
		s.finish(d)
	}
}

// Decode fills the planes of t, whose other fields must be the encoder's.
func (m *Model) Decode(t *Tile, data []byte) error {
	s := newSweep(t)
	defer s.close()
	linear := make([]predictor, len(t.Planes))
	for p := range linear {
		var err error
		if linear[p], data, err = s.readPredictor(p, data); err != nil {
			return err
		}
	}
	if err := s.decoder.Open(data); err != nil {
		return err
	}
	for p := range t.Planes {
		net := m.nets()[stageOf(p)]
		s.decoder.Start(net.prior)
		s.begin(p, linear[p])
		for d := range s.diagonals {
			s.forecast(net, d)
			if err := s.decoder.Decode(s.contexts[:d.n], s.tokens[:d.n]); err != nil {
				return err
			}
			s.fromTokens(d)
			s.finish(d)
		}
	}
	return s.decoder.Close()
}
