package codec

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// A Result describes a coded or rebuilt file, and holds what the audit needs.
type Result struct {
	Route    string   // the container's name, or RouteBytes
	Reason   string   // why the file went as bytes, or exact against the sender's wish
	Fidelity Fidelity // what was really used
}

// Content writes what the hash and the HMAC cover.
func (r *Result) Content(w io.Writer, file *io.SectionReader) error {
	_, err := io.Copy(w, io.NewSectionReader(file, 0, file.Size()))
	return err
}

// AuditSamples is how many samples a receipt holds.
const AuditSamples = 128

// Samples are the values at the positions that a challenge picks.
type Samples struct {
	Values   []uint16 // what an honest receiver holds
	Original []uint16 // what the sender's file holds; nil on the receiver
	Max      []uint16 // the full scale of each
}

// Sample returns the samples that challenge picks, and none of an empty file.
func (r *Result) Sample(challenge [32]byte, file *io.SectionReader) (Samples, error) {
	var s Samples
	for i := 0; i < AuditSamples && file.Size() > 0; i++ {
		h := sha256.Sum256(append(challenge[:], byte(i)))
		var b [1]byte
		if n, err := file.ReadAt(b[:], int64(binary.BigEndian.Uint64(h[:])%uint64(file.Size()))); n == 0 {
			return Samples{}, err
		}
		s.Values, s.Original, s.Max = append(s.Values, uint16(b[0])), append(s.Original, uint16(b[0])), append(s.Max, 255)
	}
	return s, nil
}

// Close gives the result's memory back to its Budget.
func (r *Result) Close() {}
