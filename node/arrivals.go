package node

import (
	"cmp"
	"context"
	"iter"
	"path/filepath"
	"time"
)

// An Arrival is a file that a peer has delivered. It is whole, and synced to the disk.
type Arrival struct {
	Seq  uint64 // its place in the order of arrival; the numbers rise, with gaps
	Peer string // the sender's name
	Name string // what the sender called it, which is not safe to use as a path
	Path string // where it is, as an absolute path in the inbox
	Size int64
	Time time.Time         // when it arrived
	Tags map[string]string // from the sender's --tag
}

// Arrivals yields the files in the inbox whose Seq is above after, oldest
// first, and then each new file as it arrives. It ends with an error when ctx
// ends or the node closes.
//
// Pass 0 for all files. A program that stores the Seq of each file that it has
// handled, and passes that at its next start, misses none. It is given a file twice
// only if the node does not know the number, as after its folder was restored from
// a copy. Then Arrivals starts from the oldest file.
//
// A file stays in the inbox until the program moves or removes it, or the
// setting inbox_retention does, which does not wait for the program.
func (n *Node) Arrivals(ctx context.Context, after uint64) iter.Seq2[Arrival, error] {
	return func(yield func(Arrival, error) bool) {
		following, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(n.life, stop)()
		in := n.daemon.Inbox()
		for a, err := range in.Follow(following, after) {
			if err = cmp.Or(context.Cause(n.life), ctx.Err(), err); err != nil {
				yield(Arrival{}, err)
				return
			}
			if !yield(Arrival{a.Seq, a.PeerName, a.Name, filepath.Join(in.Dir(), a.Path), a.Size, a.Time, a.Tags}, nil) {
				return
			}
		}
	}
}
