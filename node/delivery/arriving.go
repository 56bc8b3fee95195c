package delivery

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
)

// Arriving is a file on its way in. Nothing in it is verified yet.
type Arriving struct {
	Key      string // the same for all attempts at one transfer
	Peer     identity.ID
	Name     string
	Size     int64 // of the original
	Received int64 // bytes of frames, which are fewer if the file is coded
	// Preview draws the autoencoder's picture. It is nil until the latents are
	// in, and fails for most unsplit files.
	Preview func(context.Context) (image.Image, error)
}

// ReceiveBudget returns the memory for working on received images.
func (x *Exchange) ReceiveBudget() *codec.Budget { return x.receiveBudget }

// Arriving lists the files being received.
func (x *Exchange) Arriving() []Arriving {
	x.mu.Lock()
	defer x.mu.Unlock()
	var list []Arriving
	for _, claims := range x.claims {
		for _, in := range claims {
			list = append(list, in.describe())
		}
	}
	slices.SortFunc(list, func(a, b Arriving) int { return cmp.Compare(a.Key, b.Key) })
	return list
}

func (in *incoming) describe() Arriving {
	x := in.s.x
	a := Arriving{
		Key:  fmt.Sprintf("%s-%x", in.Scope.From, in.Scope.Transfer.bytes()),
		Peer: in.Scope.From, Name: string(in.Header.GetName()),
		Size: int64(in.Header.GetSize()), Received: in.frames.size.Load(),
	}
	if in.frames.pastLatents.Load() {
		a.Preview = func(ctx context.Context) (image.Image, error) {
			return codec.Preview(ctx, in.frames.read(false), codec.DecodeOptions{Models: x.opt.Models.Get, Budget: x.receiveBudget})
		}
	}
	return a
}
