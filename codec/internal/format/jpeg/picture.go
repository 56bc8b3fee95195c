package jpeg

import (
	"fmt"

	"github.com/edged/edged/codec/container"
)

// mcuBlocks counts the blocks of one MCU.
func (p *picture) mcuBlocks() (n int) {
	for _, c := range p.components {
		n += c.h * c.v
	}
	return n
}

func (p *picture) blocks() int { return p.cols * p.rows * p.mcuBlocks() }

// scanBytes is about the memory of a scan and its code tables.
const scanBytes = 8 << 10

// reserve takes the memory that coding the picture needs, in either direction,
// and makes the DC planes. It first refuses a picture that its scans are too
// short to hold, which ties memory and time to the file's size.
func (p *picture) reserve(mem *container.Allowance) error {
	strips := int64(p.stripCount())
	need := int64(p.blocks())*2 + // DC
		(int64(p.cols)+strips)*int64(p.mcuBlocks())*(windowCount*blockBytes+2*cellBytes) +
		int64(p.frameRows()*p.cols)*int64(p.mcuBlocks())*blockBytes +
		strips*int64(len(p.components)*modelBytes) + int64(len(p.scans))*scanBytes
	for i, s := range p.scans {
		least := 0 // bits: each block has a DC code
		for _, m := range s.members {
			cols, rows := p.extent(m.component)
			if s.first == 0 {
				least += cols * rows
			} else if s.refines {
				need += int64(min(cols*rows, maxRun) * (s.last - s.first + 1)) // a scanWriter's corrections
			}
		}
		if s.size < least/8 {
			return scanError{i}
		}
	}
	if err := mem.Take(need); err != nil {
		return fmt.Errorf("a JPEG of %d×%d: %w", p.width, p.height, err)
	}
	for _, c := range p.components {
		c.dc = make([]int16, c.cols*c.rows)
	}
	return nil
}
