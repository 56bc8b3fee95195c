package jpeg

import (
	"bytes"
	"errors"
	"math"

	"github.com/edged/edged/codec/container"
)

// Cheap cameras put spare bytes into a scan, and cards and cables cut files
// short or damage them. What is sound is coded, and the rest is carried.

const (
	// minSound is how many bytes of a damaged scan make it worth coding.
	minSound = 512
	// maxDrops bounds how often a picture is coded again with fewer scans.
	maxDrops = 4
	// patchBytes is about the memory of a patch, without its data.
	patchBytes = 128
)

// A patch is a part of a sequential scan that no encoder would write. Its data
// follow the last whole byte of the MCUs before it, and hold any restart marker
// that is due before the MCU at which coding goes on.
type patch struct {
	at, skip int32 // its first MCU, and how many it stands for
	data     []byte
	end      int // in the scan; only the sender knows it
}

// A scanError says which scan cannot be rebuilt.
type scanError struct{ index int }

func (scanError) Error() string { return errScan.Error() }

// salvage cuts a picture that has failed with err. A picture of one sequential
// scan gets patches. One of several scans loses those from the first bad one on.
func (s *splitter) salvage(at int, err error, spectrum *container.Spectrum) error {
	p, _ := parse(s.file.buf, at, 1)
	if p != nil && p.complete() {
		if err := p.survey(s.file.buf, s.mem); err != nil {
			return err
		}
		return s.cut(p, at, spectrum)
	}
	start, scans := s.mem.Taken(), allScans
	for range maxDrops {
		bad, ok := errors.AsType[scanError](err)
		if !ok || bad.index == 0 || bad.index >= scans {
			break
		}
		s.mem.Release(start)
		scans = bad.index
		if p, err = parse(s.file.buf, at, scans); err == nil {
			p.shifted = true
			err = s.cut(p, at, spectrum)
		}
	}
	return err
}

// shift drops the low bits that the scans of a picture lack, or brings them back as zeros.
func (pl *plane) shift(b block, back bool) block {
	for k := 1; k < 64; k++ {
		if back {
			b.coef[k] <<= pl.lacking(k)
		} else {
			b.coef[k] >>= pl.lacking(k)
		}
	}
	return b
}

func (c *component) lacking(k int) byte { return max(c.known[k], 1) - 1 }

// survey finds the patches of the picture's only scan, and where it ends.
func (p *picture) survey(file []byte, mem *container.Allowance) error {
	scan := p.scans[0]
	data, _, _ := bytes.Cut(file[scan.start:], signature)
	v := &surveyor{scan: scan, all: data}
	v.seek(0)
	total, marker, carried := int32(p.cols*p.rows), byte(0), 0
	var from, least int // where the latest patch starts, and where it can end at the soonest
	for mcu, resumed := int32(0), int32(-1); mcu < total; {
		if scan.interval > 0 && int(mcu)%scan.interval == 0 && mcu > 0 && mcu != resumed {
			if next := v.end(); bytes.HasPrefix(data[next:], []byte{0xff, markerRestart + marker%8}) {
				before := *v
				v.seek(next + 2)
				if v.lastDC = [4]int32{}; v.mcu() {
					mcu, marker = mcu+1, marker+1
					continue
				}
				*v = before
			}
		} else if v.mcu() {
			mcu++
			continue
		}

		// A patch must be followed by a sound MCU, so it grows until it is.
		if mcu != resumed {
			scan.patches = append(scan.patches, patch{at: mcu})
			from, least = v.at, v.end()
			if err := mem.Take(patchBytes); err != nil {
				return err
			}
		}
		last := &scan.patches[len(scan.patches)-1]
		if last.end = v.resync(); scan.interval > 0 {
			mcu = int32(min(ceilDiv(max(int(mcu), 1), scan.interval)*scan.interval, int(total)))
			v.lastDC = [4]int32{}
		}
		if last.end >= len(data) || mcu == total {
			last.end, mcu = least, total // what is left lies after the scan
		} else {
			marker = data[last.end-1] - markerRestart + 1
		}
		carried += last.end - from - len(last.data)
		last.skip, last.data, resumed = mcu-last.at, data[from:last.end], mcu
		v.seek(last.end)
	}
	scan.end = scan.start + v.end()
	if sound := v.end() - carried; len(scan.patches) == 0 || sound < max(minSound, carried/4) {
		return errScan
	}
	for i := range scan.patches {
		scan.patches[i].data = bytes.Clone(scan.patches[i].data)
	}
	return mem.Take(int64(carried))
}

// A surveyor reads a sequential scan strictly, and keeps track of where it is.
type surveyor struct {
	*scan
	bitReader
	all    []byte
	at     int  // the first byte that the sound MCUs do not fill
	used   uint // bits from there on
	tried  int  // where reading the latest MCU ended
	lastDC [4]int32
}

func (v *surveyor) seek(at int) {
	v.bitReader, v.at, v.used, v.tried = bitReader{data: v.all[at:]}, at, 0, at
}

// after returns the place after a byte of the scan, or -1 if there is none but a marker.
func (v *surveyor) after(at int) int {
	switch d := v.all[at:]; {
	case len(d) > 0 && d[0] != 0xff:
		return at + 1
	case len(d) > 1 && d[1] == 0:
		return at + 2
	}
	return -1
}

// end is the place after the sound MCUs and their padding.
func (v *surveyor) end() int {
	if v.used == 0 {
		return v.at
	}
	return v.after(v.at)
}

// mcu reads one, and reports whether a scanWriter would give the same bits.
func (v *surveyor) mcu() bool {
	used, lastDC := v.used, v.lastDC
	for i := range v.members {
		m := &v.members[i]
		for n := m.h * m.v; n > 0 && !v.failed; n-- {
			used += v.block(m, &lastDC[m.index])
		}
	}
	for v.tried = v.at; used > 0; used -= 8 {
		next := v.after(v.tried)
		if next < 0 {
			return false
		}
		if used < 8 {
			break
		}
		v.tried = next
	}
	if !v.failed {
		v.at, v.used, v.lastDC = v.tried, used, lastDC
	}
	return !v.failed
}

// block returns how many bits it has read.
func (v *surveyor) block(m *member, dc *int32) uint {
	symbol := v.symbol(m.dcTable)
	used := uint(m.dcTable.codes[symbol]&0xff) + symbol&15
	*dc += v.signed(symbol & 15)
	v.failed = v.failed || symbol > 15 || *dc < math.MinInt16 || *dc > math.MaxInt16
	for k, before := uint(1), uint(0); k < 64 && !v.failed; k, before = k+1, symbol {
		symbol = v.symbol(m.acTable)
		used += uint(m.acTable.codes[symbol]&0xff) + symbol&15
		v.take(symbol & 15)
		if symbol == endOfBlock && before != sixteenZeros {
			break
		}
		k += symbol >> 4
		v.failed = v.failed || k > 63 || symbol&15 == 0 && (symbol != sixteenZeros || k == 63)
	}
	return used
}

// resync returns where to go on after a fault: behind the next restart marker
// if the scan has them, and else at the next byte, since Huffman codes soon fall
// into step again.
func (v *surveyor) resync() int {
	if v.interval == 0 {
		return max(v.after(v.tried), v.tried+1)
	}
	for at := v.at + 1; at < len(v.all); at++ {
		if v.all[at-1] == 0xff && v.all[at]&^7 == markerRestart {
			return at + 1
		}
	}
	return len(v.all)
}
