package inbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"
	"unicode"

	"github.com/edged/edged/internal/durable"
)

// maxSize keeps sums of sizes from overflowing.
const maxSize = 1 << 48

// A Staged is a file that is being rebuilt. Write it, Finish it, check it,
// Commit it, and in any case Close it.
type Staged struct {
	in        *Inbox
	transfer  Transfer
	file      *durable.File
	limit     int64
	size      int64
	unwritten int64 // its part of Inbox.unwritten

	synced, committed, closed bool
}

// Stage starts the file of a transfer for which Receipt returned nil. It is
// expected to take size bytes, and may take limit. A full disk or quota gives
// durable.ErrFull.
func (in *Inbox) Stage(t Transfer, size, limit int64) (*Staged, error) {
	if size < 0 || limit < size || limit > maxSize {
		return nil, fmt.Errorf("a file cannot have %d bytes", size)
	}
	if in.isLanding(t) {
		return nil, errors.New("the transfer's file is already staged")
	}
	// Frames make way for the file as they are decoded, so it needs room only
	// once, and for the piece at hand.
	s := &Staged{in: in, transfer: t, limit: limit, unwritten: max(0, size-in.partials.size(t)) + min(size, 2<<20)}
	err := in.reserve(t.Peer, s.limit, s.unwritten)
	if err != nil {
		return nil, err
	}
	if s.file, err = in.fs.Create(in.stagedPath(t), fileMode); err != nil {
		in.unreserve(t.Peer, s.limit, s.unwritten)
		return nil, err
	}
	return s, nil
}

// Spend says that the transfer has used n bytes of the room set aside for it.
func (s *Staged) Spend(n int64) {
	n = min(n, s.unwritten)
	s.unwritten -= n
	s.in.unwritten.Add(-n)
}

// Tight reports whether the disk lacks room for the whole file beside its frames.
func (s *Staged) Tight() bool {
	return s.in.fs.Room(s.in.staging, s.in.unwritten.Load()-s.unwritten+s.limit) != nil
}

// Write appends to the file.
func (s *Staged) Write(p []byte) (int, error) {
	if int64(len(p)) > s.limit-s.size {
		return 0, fmt.Errorf("the file is longer than the %d bytes announced", s.limit)
	}
	n, err := s.file.Limited().Write(p)
	s.size += int64(n)
	s.Spend(int64(n))
	s.synced = false
	return n, err
}

// Finish syncs the file, and returns it for reading back until Close.
func (s *Staged) Finish() (*io.SectionReader, error) {
	if err := s.file.Sync(); err != nil {
		return nil, err
	}
	s.synced = true
	return io.NewSectionReader(s.file, 0, s.size), nil
}

// A Delivery is what is stored with a file.
type Delivery struct {
	Arrival Arrival // without its Seq, Peer, Path, Size and Time
	Receipt []byte
	// Settled are counters in the transfer's epoch that the sender is done with.
	Settled []Range
	// Proof is kept for Earlier, if there is a Fingerprint.
	Fingerprint, Proof []byte
	// Once makes no second copy of a file that lies under its name already.
	Once bool
	// ReceiptOnly leaves the file out of the inbox, since it is kept elsewhere.
	ReceiptOnly bool
	// Members are the numbers of the files that a manifest lists.
	Members []uint64
}

// Commit stores the receipt and moves the file into the inbox. After an error,
// ask Receipt before staging again.
func (s *Staged) Commit(d Delivery) (*Receipt, error) {
	in, t, a := s.in, s.transfer, d.Arrival
	if !s.synced || s.committed {
		return nil, errors.New("inbox: Commit must follow Finish, once")
	}
	a.Seq, a.Peer, a.Size, a.Time = 0, t.Peer, s.size, storableTime(in.opts.Now())
	a.Name, a.ModTime = escape(a.Name, unicode.IsControl), storableTime(a.ModTime)
	a.Path = path.Join(safePath(a.PeerName, a.Name, false)...)
	l := &landing{
		transfer: t, settled: d.Settled, fingerprint: d.Fingerprint, proof: d.Proof, members: d.Members,
		receiptRecord: receiptRecord{Receipt: d.Receipt, Arrival: a},
	}
	unlock, _ := in.arriving.Lock(context.Background(), a.Path) // only the context could fail it
	defer unlock()
	finish := in.land
	needless := d.ReceiptOnly || d.Once && in.hasContent(a, a.SHA256) && !in.overtaken(a)
	if !needless {
		var err error
		if needless, err = in.isSpareMember(&l.Arrival, !d.Once); err != nil {
			return nil, err
		}
	}
	if needless {
		if err := in.fs.Remove(s.file.Name()); err != nil {
			return nil, err
		}
		finish = in.commitReceiptOnly
	}
	// After a power cut, the receipt says that the staged file is to be moved in.
	if err := in.fs.SyncDir(in.staging); err != nil {
		return nil, err
	}
	err := in.keepingMembers(d.Members, func() error {
		s.committed = true
		return finish(l)
	})
	if err != nil {
		return nil, err
	}
	if !d.ReceiptOnly {
		in.opts.Arrived(t.Peer)
	}
	for _, r := range d.Settled {
		in.partials.dropSettled(t, r)
		in.retryLandings(t, r)
	}
	in.partials.age(t)
	in.Tidy()
	return l.receipt(), nil
}

// overtaken reports whether the file under an arrival's name is a later version, which has come first.
func (in *Inbox) overtaken(a Arrival) bool {
	info, err := os.Lstat(in.path(a.Path))
	return err == nil && !a.ModTime.IsZero() && info.ModTime().After(a.ModTime)
}

// hasContent reports whether an arrival's file is there, and has a hash.
func (in *Inbox) hasContent(a Arrival, want Hash) bool {
	if in.gone(a) {
		return false
	}
	file, err := os.Open(in.path(a.Path))
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return err == nil && Hash(sum.Sum(nil)) == want
}

// storableTime returns t, or the zero time if t is one that cannot be stored.
func storableTime(t time.Time) time.Time {
	if t.Year() < 1902 || t.Year() > 2261 {
		return time.Time{}
	}
	return t.UTC()
}

// Close discards the file, unless Commit took it over.
func (s *Staged) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.in.unreserve(s.transfer.Peer, s.limit, s.unwritten)
	err := s.file.Close()
	if !s.committed {
		err = errors.Join(err, s.in.fs.Remove(s.file.Name()))
	}
	return err
}
