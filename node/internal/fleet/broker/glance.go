package broker

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A stream's description takes 1,600 bytes, and a member that sleeps would ask for two
// at each wake. As a rule, a glance at the stream tells it the same.

// largeEntry is the size above which reading an entry again saves nothing.
const largeEntry = 1000

// firstLook is lastEntry for the start of a Follow.
func (f *following) firstLook(ctx context.Context) (uint64, error) {
	switch s := f.source; {
	case s.writable == "":
	case s.emptied && *f.at == Cursor{}:
		f.reader.Reset()
		if f.clustered() {
			if last, ok := f.leadersLast(ctx); ok {
				return last, nil
			}
		} else if _, err := f.readBatch(ctx); err != nil || f.atEnd {
			return f.at.Seq, err
		}
	case !s.emptied && f.unchanged(ctx):
		return f.at.Seq, nil
	}
	return f.lastEntry(ctx)
}

// unchanged reports whether the stream still ends with the cursor's entry. One that was
// made anew, or put back and has grown again, has another time under that number.
func (f *following) unchanged(ctx context.Context) bool {
	if f.at.Seq == 0 || f.at.Large {
		return false
	}
	wait, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	m, err := f.request(wait, directGet+f.source.stream, []byte(`{"last_by_subj":">"}`))
	if err != nil || number(m, nats.JSSequence) != f.at.Seq || storedAt(m).UnixNano() != f.at.Stored {
		return false
	}
	if !f.clustered() {
		return true
	}
	last, ok := f.leadersLast(ctx) // since that answer may have come from a server that lags behind
	return ok && last == f.at.Seq
}

// clustered reports whether the server is one of several.
func (c *Conn) clustered() bool { return c.nats.ConnectedClusterName() != "" }

// leadersLast returns the number of the last entry that the stream's leader holds, or 0 for none.
func (f *following) leadersLast(ctx context.Context) (uint64, bool) {
	// A write on a condition that never holds is refused with that number.
	_, err := f.js.Publish(ctx, intake+f.source.writable, nil, jetstream.WithExpectLastSequenceForSubject(1<<62, f.source.prefix+">"), jetstream.WithRetryAttempts(0))
	refused, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return 0, false
	}
	last, err := strconv.ParseUint(strings.TrimPrefix(refused.Description, "wrong last sequence: "), 10, 64)
	return last, err == nil
}
