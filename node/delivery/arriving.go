package delivery

import (
	"cmp"
	"fmt"
	"image"
	"slices"

	"github.com/edged/edged/crypto/identity"
)

// Arriving is a file on its way in. Nothing in it is verified yet.
type Arriving struct {
	Key      string // the same for all attempts at one transfer
	Peer     identity.ID
	Name     string
	Size     int64       // of the original
	Received int64       // bytes of frames, which are fewer if the file is coded
	Preview  image.Image // nil until the latents are in, and for most unsplit files
}

// Arriving lists the files being received.
func (x *Exchange) Arriving() []Arriving {
	x.mu.Lock()
	defer x.mu.Unlock()
	var list []Arriving
	for scope, in := range x.claims {
		a := Arriving{
			Key:  fmt.Sprintf("%s-%x", scope.From, scope.Transfer.bytes()),
			Peer: scope.From, Name: string(in.Header.GetName()),
			Size: int64(in.Header.GetSize()), Received: in.received.Load(),
		}
		if p := in.preview.Load(); p != nil {
			a.Preview = *p
		}
		list = append(list, a)
	}
	slices.SortFunc(list, func(a, b Arriving) int { return cmp.Compare(a.Key, b.Key) })
	return list
}
