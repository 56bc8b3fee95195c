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
	"github.com/nats-io/nats.go/jetstream"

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
	Created int64  `json:"created"`        // tells a stream from its successor, if the broker loses it; 0 if it is not known
	Seq     uint64 `json:"seq"`            // of the last entry taken
	Stored  int64  `json:"stored"`         // its time; a broker that is put back from a copy gives its number again
	Large   bool   `json:"large,omitzero"` // it costs more bytes than the stream's description does
}

// A Reader takes what Follow finds.
type Reader interface {
	// Reset is called before the first entry of a stream, and again if the
	// broker has lost entries, so that the stream must be read from its start.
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
	if c.clustered() {
		elections, err := c.nats.ChanSubscribe(electionSubject(s.stream), elected)
		if err != nil {
			return err
		}
		defer func() { _ = elections.Unsubscribe() }() // likewise
	}
	look := time.NewTicker(c.dialer.Config.Heartbeat)
	defer look.Stop()
	f := &following{Conn: c, source: s, at: at, reader: r}
	last, err := f.firstLook(ctx)
	for err == nil {
		if err = f.readUpTo(ctx, last); err != nil {
			break
		}
		select {
		case <-news:
			last = announced.Load()
		case <-s.Recheck:
			_, err = f.readBatch(ctx)
			last = max(last, announced.Load())
		case <-elected:
			last, err = f.lastEntry(ctx)
		case <-look.C:
			last, err = f.lastEntry(ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return explain(err)
}

// following is the state of one call of Follow.
type following struct {
	*Conn
	source Source
	at     *Cursor
	reader Reader

	atEnd bool // the server had nothing beyond the last batch
}

// lastEntry asks the stream's leader how far there is to read.
func (f *following) lastEntry(ctx context.Context) (uint64, error) {
	info, err := f.describe(ctx, f.source.stream)
	if err != nil {
		return 0, err
	}
	valid, err := f.cursorValid(ctx, info)
	if err != nil {
		return 0, err
	}
	if !valid {
		*f.at = Cursor{}
		f.reader.Reset()
	}
	if f.at.Created = info.Created.UnixNano(); info.State.Msgs == 0 {
		f.at.Seq, f.at.Stored = info.State.LastSeq, info.State.LastTime.UnixNano()
	}
	return info.State.LastSeq, nil
}

// describe asks a stream's leader about it, and so also hears the server's clock.
func (c *Conn) describe(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	c.clock.Store(&reading{info.TimeStamp, time.Now()})
	if c.dialer.Date != nil {
		c.dialer.Date(info.TimeStamp)
	}
	return info, nil
}

// cursorValid reports whether the stream has nothing unread at or before the
// cursor. It costs a request only if the stream has grown.
func (f *following) cursorValid(ctx context.Context, info *jetstream.StreamInfo) (bool, error) {
	switch at := f.at; {
	case *at == Cursor{}, at.Created != 0 && at.Created != info.Created.UnixNano(), info.State.LastSeq < at.Seq:
		return false, nil
	case at.Seq == 0 || info.State.Msgs == 0:
		return true, nil
	case info.State.LastSeq == at.Seq:
		return info.State.LastTime.UnixNano() == at.Stored, nil
	}
	// The cursor's own entry may have been replaced, so ask for the first that was stored after it.
	after := time.Unix(0, f.at.Stored+1).UTC().Format(time.RFC3339Nano)
	first, err := f.request(ctx, directGet+f.source.stream, f.source.query(`"start_time":%q`, after))
	return err == nil && number(first, nats.JSSequence) > f.at.Seq, err
}

func (f *following) readUpTo(ctx context.Context, last uint64) error {
	pause := backoff.Backoff{First: 50 * time.Millisecond, Limit: time.Second}
	for empty := 0; f.at.Seq < last && empty < staleReads; {
		n, err := f.readBatch(ctx)
		if err != nil {
			return err
		}
		if n == 0 && f.source.filter != "" {
			break // the rest are not for this reader
		}
		if n == 0 {
			empty++
			select {
			case <-pause.Next():
			case <-ctx.Done():
			}
		}
	}
	return f.reader.CaughtUp()
}

// readBatch gives the reader the next entries as they come, with none left out, and returns how many there were.
func (f *following) readBatch(ctx context.Context) (n int, err error) {
	room := int64(batchBytes)
	if f.source.Room != nil {
		if room = min(room, f.source.Room()); room <= 0 {
			return 0, ErrUnwanted
		}
	}
	sub, err := f.nats.SubscribeSync(fmt.Sprint(f.nats.Opts.InboxPrefix, ".", f.batches.Add(1)))
	if err != nil {
		return 0, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is gone
	// A server that sends more than was asked for must not fill our memory.
	if err := sub.SetPendingLimits(2*batchMessages, 2*batchBytes); err != nil {
		return 0, err
	}
	request := f.source.query(`"seq":%d,"batch":%d,"max_bytes":%d`, f.at.Seq+1, batchMessages, room)
	if err := f.nats.PublishRequest(directGet+f.source.stream, sub.Subject, request); err != nil {
		return 0, err
	}
	for previous := uint64(0); n <= batchMessages; n++ {
		wait, cancel := f.patiently(ctx)
		m, err := sub.NextMsgWithContext(wait)
		cancel()
		if err != nil {
			return n, err
		}
		seq := number(m, nats.JSSequence)
		if seq == 0 {
			f.atEnd = header(m, "Nats-Num-Pending") == "0" || header(m, "Status") == "404"
			break // a status ends the batch
		}
		if seq <= f.at.Seq || number(m, nats.JSLastSequence) != previous {
			return n, errors.New("the broker left out a message")
		}
		stored := storedAt(m)
		if err := f.reader.Take(ctx, Entry{seq, strings.TrimPrefix(header(m, nats.JSSubject), f.source.prefix), m.Data, stored}); err != nil {
			return n, err
		}
		previous, f.at.Seq, f.at.Stored, f.at.Large = seq, seq, stored.UnixNano(), len(m.Data) > largeEntry
	}
	return n, nil
}

// A reading is what the server's clock said, and when by ours.
type reading struct{ server, own time.Time }

// Age returns how long ago an entry was stored. Unlike a timer, that counts the
// time for which this node was off. It is 0 if the server does not say what time it is.
func (c *Conn) Age(ctx context.Context, e Entry) time.Duration {
	if c.clock.Load() == nil {
		if _, err := c.describe(ctx, Roster.stream()); err != nil {
			return 0
		}
	}
	return max(0, c.Now().Sub(e.Time))
}

// Now returns the time by the server's clock, or zero if that has not been heard.
func (c *Conn) Now() time.Time {
	clock := c.clock.Load()
	if clock == nil {
		return time.Time{}
	}
	return clock.server.Add(time.Since(clock.own))
}

// header returns what the server says, which comes after any header of that
// name that the message's writer has set.
func header(m *nats.Msg, name string) string {
	if values := m.Header.Values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func storedAt(m *nats.Msg) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, header(m, nats.JSTimeStamp))
	return t
}

func number(m *nats.Msg, name string) uint64 {
	n, _ := strconv.ParseUint(header(m, name), 10, 64)
	return n
}
