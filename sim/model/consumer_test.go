package model

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing/synctest"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var fileHandled = newEffect("a consumer was given a file")

// A consumer is a program that "edgectl consume" runs now and then.
type consumer struct {
	name             string
	batches, deletes bool
	had              map[*transfer]bool
}

// places are what a node must remember of its consumers. The slices only grow, so copies may share them.
type places struct {
	known  []*consumer
	passed []handling // the node has shown that it has stored these
}

type handling struct {
	consumer *consumer
	transfer *transfer
}

// needs reports whether a file must stay in the inbox for the consumer.
func (c *consumer) needs(t *transfer) bool {
	// A file whose record was damaged is listed anew, without its part in a batch.
	return !c.had[t] && (!c.batches || t.batch != nil && t.proofsLost == 0 && !t.isBroken() && !slices.ContainsFunc(t.members(), c.cameTooLateFor))
}

// cameTooLateFor reports whether the node deleted a file while it did not know the consumer.
func (c *consumer) cameTooLateFor(t *transfer) bool {
	return slices.ContainsFunc(t.knownAtDeletions, func(known []*consumer) bool { return !slices.Contains(known, c) })
}

func (m *machine) runConsumer() {
	if len(m.consumers) == 0 || len(m.consumers) < 3 && m.chance(0.25) {
		c := &consumer{batches: m.has["send a batch"] && m.chance(0.6), deletes: m.chance(0.5), had: map[*transfer]bool{}}
		c.name = fmt.Sprintf("%d-batches.%t-delete.%t", len(m.consumers), c.batches, c.deletes)
		m.consumers = append(m.consumers, c)
	}
	m.consume(pick(m.world, m.consumers...), pick(m.world, 1, 5, 100), 0.1)
}

// consume runs a consumer until it has been given so many files, or nothing for a while.
func (m *machine) consume(c *consumer, limit int, failures float64) {
	m.tell("%s runs the consumer %s", m.name, c.name)
	ctx, cancel := context.WithCancel(m.ctx)
	defer synctest.Wait()
	defer cancel()
	stream, err := m.api.Consume(ctx)
	m.must(err)
	var last *transfer
	for req := (&adminv1.ConsumeRequest{Start: &adminv1.Consumer{Name: c.name, Batches: c.batches, Delete: c.deletes}}); ; limit-- {
		_ = stream.Send(req) // Recv tells why it failed
		idle := time.AfterFunc(time.Second, cancel)
		res, err := stream.Recv()
		idle.Stop()
		synctest.Wait()
		if m.noteDeletions(); m.dead.Load() || err != nil && ctx.Err() == nil {
			m.mustRead(err)
			return
		}
		if err == nil && !slices.Contains(m.known, c) {
			m.known = append(slices.Clip(m.known), c)
		}
		if err != nil {
			return
		}
		if last != nil {
			m.passed = append(slices.Clip(m.passed), handling{c, last})
		}
		if limit == 0 {
			return
		}
		if req, last = new(adminv1.ConsumeRequest), nil; m.chance(failures) {
			req.Failure = "the archive is away"
		} else {
			last = m.handle(c, res.Arrival)
		}
	}
}

// handle requires that a consumer is given a file that is there, and that it has not had.
func (m *machine) handle(c *consumer, a *adminv1.Arrival) *transfer {
	if _, err := os.Stat(a.Path); err != nil {
		m.Fatalf("the consumer %s is given %s: %v", c.name, a.Path, err)
	}
	t := m.identify(a.Path)
	m.tell("%s handles %v, number %d", c.name, t, a.Seq)
	m.checkLabels(t, a)
	times := 0
	for _, h := range m.passed {
		if h == (handling{c, t}) {
			times++
		}
	}
	if times > 0 && times >= m.copies()[t] {
		m.Fatalf("the consumer %s is given %v again", c.name, t)
	}
	if c.had[t] = true; c.batches {
		m.checkBatch(t, a)
		for _, member := range t.members() {
			c.had[member] = true
		}
	}
	m.done.saw(fileHandled)
	return t
}

// checkConsumers runs each to its end, and requires that it has then had all that is in the inbox.
func (m *machine) checkConsumers() {
	for _, c := range m.consumers {
		for m.consume(c, -1, 0); m.passOverBrokenBatch(c); {
			m.consume(c, -1, 0)
		}
		for _, path := range m.list("data", "inbox") {
			if t := m.identify(path); c.needs(t) && (!c.batches || t.members() != nil) {
				m.Errorf("the consumer %s has never been given %v", c.name, t)
			}
		}
	}
}

// passOverBrokenBatch removes the manifest that a consumer fails at, as its operator is told to, and reports whether there was one.
func (m *machine) passOverBrokenBatch(c *consumer) bool {
	res, err := m.api.ListConsumers(m.ctx, &adminv1.ListConsumersRequest{})
	m.must(err)
	for _, listed := range res.Consumers {
		if listed.Name == c.name && c.batches && listed.Next != nil {
			if t := m.identify(listed.Next.Path); c.needs(t) {
				m.Fatalf("the consumer %s is stuck at %v: %s", c.name, t, listed.Error)
			}
			m.take(listed.Next.Path, true)
			return true
		}
	}
	return false
}
