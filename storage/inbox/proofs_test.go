package inbox

import (
	"crypto/sha256"
	"io"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

// offer does what a receiver does with one file, under a new transfer ID that settles the earlier ones.
func offer(in *Inbox, counter uint64) error {
	fingerprint := []byte("fingerprint")
	if earlier, err := in.Earlier(cam, fingerprint); err != nil || earlier != nil {
		return err
	}
	s, err := in.Stage(Transfer{Peer: cam, Epoch: 9, Counter: counter}, 1, 1)
	if err != nil {
		return err
	}
	defer s.Close()
	if _, err := io.WriteString(s, "x"); err != nil {
		return err
	}
	if _, err := s.Finish(); err != nil {
		return err
	}
	_, err = s.Commit(Delivery{
		Arrival: Arrival{PeerName: "cam", Name: "a", ModTime: modified}, Receipt: []byte("receipt"), Settled: []Range{{0, counter}},
		Fingerprint: fingerprint, Proof: []byte("proof"), Once: true,
	})
	return err
}

func TestFileOfferedAnewAfterAFailureAtEachWriteArrivesOnce(t *testing.T) {
	for failing := int64(1); ; failing++ {
		var left atomic.Int64
		in := open(t, t.TempDir(), faults.New(func(durable.Op, string) error {
			if left.Add(-1) == 0 {
				return syscall.EIO
			}
			return nil
		}), Options{Proofs: 10})
		left.Store(failing)
		_ = offer(in, 1) // the failure may be one that it gets past
		reached := left.Swap(-1) <= 0
		check(t, offer(in, 2))
		if holds(t, in, "x"); !reached {
			return
		}
	}
}

// A sender may have one file under way several times, as when it was asked for at two fidelities.
func TestCopiesOfAFileThatComeAtOnceArriveOnce(t *testing.T) {
	in := open(t, t.TempDir(), faults.New(func(durable.Op, string) error { return nil }), Options{Proofs: 10})
	var commits errgroup.Group
	begin := make(chan struct{})
	for counter := range uint64(8) {
		s, err := in.Stage(Transfer{Peer: cam, Epoch: 9, Counter: counter + 1}, 1, 1)
		check(t, err)
		_, err = io.WriteString(s, "x")
		check(t, err)
		_, err = s.Finish()
		check(t, err)
		commits.Go(func() error {
			defer s.Close()
			<-begin
			_, err := s.Commit(Delivery{
				Arrival: Arrival{PeerName: "cam", Name: "a", SHA256: sha256.Sum256([]byte("x"))},
				Receipt: []byte("receipt"), Fingerprint: []byte{byte(counter)}, Once: true,
			})
			return err
		})
	}
	close(begin)
	check(t, commits.Wait())
	holds(t, in, "x")
}
