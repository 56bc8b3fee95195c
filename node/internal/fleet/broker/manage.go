package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/edged/edged/crypto/identity"
)

// The methods in this file need the owner's login.

// Copies is how many servers of a cluster hold each stream.
const Copies = 3

// Capacity returns how many envelopes a mailbox with a quota of so many bytes takes.
// Envelopes are counted because the servers would set a limit in bytes aside on
// their disks, for every mailbox, and nearly all are empty.
func Capacity(quota int64) int64 { return quota / MaxMessage }

// stream is the common part of all streams. None allows the header with which
// any writer could purge it, though buckets usually do.
func (c *Conn) stream(s Source) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: s.stream, Subjects: []string{intake + s.prefix + ">"},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: intake + s.prefix + ">", Destination: s.prefix + ">"},
		Replicas:         min(Copies, len(c.dialer.Servers)), MaxMsgSize: MaxMessage,
		Discard: jetstream.DiscardNew, DenyDelete: true, AllowDirect: true, Duplicates: time.Second,
		RePublish: &jetstream.RePublish{Source: s.prefix + ">", Destination: newsSubject(s.stream), HeadersOnly: true},
	}
}

// MakeBuckets creates the buckets, unless they exist.
func (c *Conn) MakeBuckets(ctx context.Context) error {
	for _, b := range []Bucket{Roster, Keys, Health} {
		cfg := c.stream(b.Source())
		cfg.MaxMsgsPerSubject = 1
		if _, err := c.js.CreateStream(ctx, cfg); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return explain(err)
		}
	}
	return nil
}

// MakeMailbox creates a member's mailbox or changes its quota. One writer may fill half of it.
func (c *Conn) MakeMailbox(ctx context.Context, id identity.ID, quota int64) error {
	cfg := c.stream(Mailbox(id))
	cfg.MaxMsgs, cfg.MaxMsgsPerSubject, cfg.DiscardNewPerSubject = Capacity(quota), Capacity(quota)/2, true
	_, err := c.js.CreateOrUpdateStream(ctx, cfg)
	return explain(err)
}

// RemoveMailbox deletes a mailbox with its envelopes.
func (c *Conn) RemoveMailbox(ctx context.Context, id identity.ID) error {
	if err := c.js.DeleteStream(ctx, mailbox(id.String())); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return nil
}

// DropFiles deletes the files among the n oldest envelopes of the mailbox that holds most.
func (c *Conn) DropFiles(ctx context.Context, n uint64) error {
	listing, cancel := c.patiently(ctx)
	defer cancel()
	var fullest *jetstream.StreamInfo
	streams := c.js.ListStreams(listing)
	for s := range streams.Info() {
		if strings.HasPrefix(s.Config.Name, mailbox("")) && (fullest == nil || s.State.Bytes > fullest.State.Bytes) {
			fullest = s
		}
	}
	if streams.Err() != nil || fullest == nil {
		return explain(streams.Err())
	}
	request := fmt.Appendf(nil, `{"seq":%d,"filter":%q}`, fullest.State.FirstSeq+n, mailSubject("*", "*", Files))
	return c.call(ctx, "$JS.API.STREAM.PURGE."+fullest.Config.Name, request)
}

// Mailboxes returns the members that have one.
func (c *Conn) Mailboxes(ctx context.Context) (map[identity.ID]bool, error) {
	ctx, cancel := c.patiently(ctx)
	defer cancel()
	ids := map[identity.ID]bool{}
	names := c.js.StreamNames(ctx)
	for name := range names.Name() {
		if id, err := identity.ParseID(strings.TrimPrefix(name, mailbox(""))); err == nil {
			ids[id] = true
		}
	}
	return ids, names.Err()
}

// AnswerJoins passes each request to join to answer, one at a time, until ctx ends.
func (c *Conn) AnswerJoins(ctx context.Context, answer func(request []byte) []byte) error {
	requests := make(chan *nats.Msg, 1024)
	sub, err := c.nats.ChanSubscribe(joinSubject, requests)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is gone
	for {
		select {
		case m := <-requests:
			// The owner may write anywhere, so a visitor must not choose the place.
			if !strings.HasPrefix(m.Reply, inboxPrefix("U")) {
				continue
			}
			if err := m.Respond(answer(m.Data)); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// call makes a request of a server's API, whose answer matters only if it is an error.
func (c *Conn) call(ctx context.Context, subject string, request []byte) error {
	m, err := c.request(ctx, subject, request)
	if err != nil {
		return explain(err)
	}
	var answer struct{ Error *struct{ Description string } }
	if err := json.Unmarshal(m.Data, &answer); err != nil {
		return err
	}
	if answer.Error != nil {
		return fmt.Errorf("the broker refused: %s", answer.Error.Description)
	}
	return nil
}
