package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/backoff"
)

const (
	// A read brings this much at most, and one message more.
	batchMessages = 256
	batchBytes    = 512 << 10
	// staleReads is how often a server that lags behind the others is asked again.
	staleReads = 6
)

// An Entry is one stored message.
type Entry struct {
	Seq   uint64
	Key   string
	Value []byte
	Time  time.Time // when it was stored, by the server's clock
}

// A Cursor is a place in a stream. The zero Cursor is before the start of any.
type Cursor struct {
	Created int64  `json:"created"` // tells a stream from its successor, if the broker loses it
	Seq     uint64 `json:"seq"`     // of the last entry taken
}

// A Reader takes what Follow finds.
type Reader interface {
	// Reset is called before the first entry of a stream, and again if the
	// broker has lost the stream and its numbers start anew.
	Reset()
	// Take is given each entry once, in order. If it fails, the entry comes again.
	Take(ctx context.Context, e Entry) error
	// CaughtUp is called whenever nothing is left to read.
	CaughtUp() error
}

// Follow feeds r with all that comes after the cursor, which it moves, until something fails.
func (c *Conn) Follow(ctx context.Context, s Source, at *Cursor, r Reader) error {
	var announced atomic.Uint64
	news := wake.New()
	sub, err := c.nats.Subscribe(newsSubject(s.stream), func(m *nats.Msg) {
		announced.Store(number(m, nats.JSSequence))
		news.Raise()
	})
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is gone

	// A leader that dies takes its last news with it. News can also be lost between
	// servers, so we look for ourselves after each election, and now and then.
	elected := make(chan *nats.Msg, 1)
	elections, err := c.nats.ChanSubscribe(electionSubject(s.stream), elected)
	if err != nil {
		return err
	}
	defer func() { _ = elections.Unsubscribe() }() // likewise
	look := time.NewTicker(30 * c.dialer.Config.RetryMax)
	defer look.Stop()
	last, err := c.lastEntry(ctx, s, at, r)
	for err == nil {
		if err = c.readUpTo(ctx, s, at, last, r); err != nil {
			break
		}
		select {
		case <-news:
			last = announced.Load()
		case <-elected:
			last, err = c.lastEntry(ctx, s, at, r)
		case <-look.C:
			last, err = c.lastEntry(ctx, s, at, r)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return explain(err)
}

// lastEntry asks the stream's leader how far there is to read.
func (c *Conn) lastEntry(ctx context.Context, s Source, at *Cursor, r Reader) (uint64, error) {
	stream, err := c.js.Stream(ctx, s.stream)
	if err != nil {
		return 0, err
	}
	info := stream.CachedInfo()
	if c.dialer.Date != nil {
		c.dialer.Date(info.TimeStamp)
	}
	if created := info.Created.UnixNano(); created != at.Created || info.State.LastSeq < at.Seq {
		*at = Cursor{Created: created}
		r.Reset()
	}
	if info.State.Msgs == 0 {
		at.Seq = info.State.LastSeq
	}
	return info.State.LastSeq, nil
}

func (c *Conn) readUpTo(ctx context.Context, s Source, at *Cursor, last uint64, r Reader) error {
	for empty := 0; at.Seq < last && empty < staleReads; {
		entries, err := c.read(ctx, s, at.Seq)
		for _, e := range entries {
			if err := r.Take(ctx, e); err != nil {
				return err
			}
			at.Seq = e.Seq
		}
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			empty++
			select {
			case <-time.After(backoff.Delay(empty, 50*time.Millisecond, time.Second)):
			case <-ctx.Done():
			}
		}
	}
	return r.CaughtUp()
}

// read returns the next entries after a sequence number, with none left out.
func (c *Conn) read(ctx context.Context, s Source, after uint64) (entries []Entry, err error) {
	sub, err := c.nats.SubscribeSync(c.nats.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is gone
	// A server that sends more than was asked for must not fill our memory.
	if err := sub.SetPendingLimits(2*batchMessages, 2*batchBytes); err != nil {
		return nil, err
	}
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, after+1, batchMessages, batchBytes)
	if err := c.nats.PublishRequest(directGet+s.stream, sub.Subject, request); err != nil {
		return nil, err
	}
	var previous uint64
	for size := 0; len(entries) <= batchMessages && size <= 2*batchBytes; {
		wait, cancel := c.patiently(ctx)
		m, err := sub.NextMsgWithContext(wait)
		cancel()
		if err != nil {
			return entries, err
		}
		seq := number(m, nats.JSSequence)
		if seq == 0 {
			break // a status ends the batch
		}
		if seq <= max(after, previous) || number(m, nats.JSLastSequence) != previous {
			return entries, errors.New("the broker left out a message")
		}
		stored, _ := time.Parse(time.RFC3339Nano, header(m, nats.JSTimeStamp))
		entries = append(entries, Entry{seq, strings.TrimPrefix(header(m, nats.JSSubject), s.prefix), m.Data, stored})
		previous, size = seq, size+len(m.Data)
	}
	return entries, nil
}

// header returns what the server says, which comes after any header of that
// name that the message's writer has set.
func header(m *nats.Msg, name string) string {
	if values := m.Header.Values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func number(m *nats.Msg, name string) uint64 {
	n, _ := strconv.ParseUint(header(m, name), 10, 64)
	return n
}
