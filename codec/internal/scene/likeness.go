package scene

// A Sketch is a picture's brightness on a coarse grid, by which the scenes of
// several cameras, or of day and night, are told apart.
type Sketch [sketchSide * sketchSide]uint8

const sketchSide = 24

// Sketch averages some samples of each cell of the grid.
func (p Picture) Sketch() (s Sketch) {
	const probes = 6 // across and down a cell
	const side = sketchSide * probes
	r := p.Raster
	var width, height int
	if r != nil {
		width, height = r.Width, r.Height
	} else {
		width, height = p.Spectrum[0].Cols, p.Spectrum[0].Rows
	}
	var columns [sketchSide][probes]int
	for x := range side {
		columns[x/probes][x%probes] = share(width, 2*x+1, 2*side)
	}
	// Their scale and origin do not matter.
	var sums [len(s)]int
	for i := range side {
		y, cells := share(height, 2*i+1, 2*side), (*[sketchSide]int)(sums[i/probes*sketchSide:])
		if r != nil {
			row := r.Row(y)
			for cell := range cells {
				for _, x := range &columns[cell] {
					cells[cell] += int(row.At(x*r.Channels + r.Channels/3))
				}
			}
			continue
		}
		row := p.Spectrum[0].DC[y*width:][:width]
		for cell := range cells {
			for _, x := range &columns[cell] {
				cells[cell] += int(row[x])
			}
		}
	}
	least, most := sums[0], sums[0]
	for _, sum := range sums {
		least, most = min(least, sum), max(most, sum)
	}
	for i, sum := range sums {
		s[i] = uint8(255 * (sum - least) / max(most-least, 1))
	}
	return s
}

// Likeness is 100 for sketches whose steps from cell to cell are in proportion,
// and near 0 for those of unrelated pictures. It is their squared correlation,
// after large steps are toned down so that no single edge decides.
func (s *Sketch) Likeness(t *Sketch) int {
	tone := func(a, b uint8) int64 {
		d := int64(a) - int64(b)
		return 64 * d / (max(d, -d) + 16)
	}
	var both, first, second int64
	for i := sketchSide; i < len(s); i++ {
		for _, back := range [...]int{1, sketchSide} {
			a, b := tone(s[i], s[i-back]), tone(t[i], t[i-back])
			both, first, second = both+a*b, first+a*a, second+b*b
		}
	}
	if first == 0 || second == 0 {
		return 100 * int(oneIf(first == second))
	}
	return int(100 * max(both, 0) * both / (first * second))
}
