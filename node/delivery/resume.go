package delivery

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"

	"github.com/edged/edged/codec"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var errPrefixDiffers = errors.New("the frames that the peer holds are of another coding")

const frameHeaderSize = 5

func frameHeader(f codec.Frame) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(f.Kind)}, uint32(len(f.Data)))
}

// A prefix checks that what a receiver holds is the start of a stream.
type prefix struct {
	left uint64 // bytes
	want []byte
	sum  hash.Hash
}

func newPrefix(held *peerv1.Held) *prefix {
	return &prefix{held.GetBytes(), held.GetBytesDigest(), sha256.New()}
}

func (p *prefix) pending() bool { return p.left > 0 }

// skip returns how many bytes of the stream's next frame the receiver holds.
func (p *prefix) skip(f codec.Frame) (n int, err error) {
	n = int(min(p.left, uint64(len(f.Data))))
	p.left -= uint64(n)
	p.sum.Write(f.Data[:n])
	if p.left == 0 && !bytes.Equal(p.sum.Sum(nil), p.want) {
		return 0, errPrefixDiffers
	}
	return n, nil
}
