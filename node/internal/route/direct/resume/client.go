// Package resume resumes TLS 1.3 connections, across restarts and whatever the
// clocks say.
//
// A hybrid key share is 2,336 bytes, so a resumed handshake uses X25519 alone,
// with a pre-shared key that descends from a hybrid handshake. That key is then
// all that protects the connection from a quantum computer. So a ticket is used
// once, and its successor overwrites it on the card before any file travels.
package resume

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/sessions"
)

const (
	// maxChain is how many resumptions may follow one full handshake. It bounds
	// what a copied ticket could open.
	maxChain = 63
	// After maxMisses connections in a row that a server did not resume, only every
	// retryEvery-th tries to.
	maxMisses, retryEvery = 2, 16
)

var errNotReplaced = errors.New("the used ticket is still on the card")

// noClock stops crypto/tls from expiring tickets and certificates by the date.
func noClock() time.Time { return time.Unix(0, 0) }

// A ticket is what either end stores.
type ticket struct {
	Label []byte `json:"label"` // what the client sends
	State []byte `json:"state"` // a tls.SessionState, with the pre-shared key

	// The client alone keeps these.
	Address string `json:"address,omitzero"` // of the server that issued it
	Chain   int    `json:"chain,omitzero"`   // resumptions since the full handshake
	Misses  int    `json:"misses,omitzero"`  // full handshakes in a row
}

// load returns a nil state if there is no ticket, or crypto/tls cannot read it.
func load(store *sessions.Store, peer identity.ID, kind sessions.Kind) (t ticket, state *tls.SessionState) {
	if json.Unmarshal(store.Get(peer, kind), &t) != nil {
		return ticket{}, nil
	}
	state, _ = tls.ParseSessionState(t.State)
	return t, state
}

func (t ticket) save(store *sessions.Store, peer identity.ID, kind sessions.Kind, state *tls.SessionState) (err error) {
	if t.State, err = state.Bytes(); err != nil {
		return err
	}
	record, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return store.Put(peer, kind, record)
}

// A Client is the TLS side of one attempt to connect.
type Client struct {
	Config *tls.Config

	store  *sessions.Store
	server identity.ID
	offer  *tls.ClientSessionState // nil for a full handshake

	mu       sync.Mutex
	next     ticket
	replaced bool
}

// NewClient prepares to resume the last connection to server if it can, and
// otherwise for a full handshake. base pins the server. With a nil store, no
// ticket is asked for.
func NewClient(store *sessions.Store, server identity.ID, base *tls.Config) *Client {
	if store == nil {
		return &Client{Config: base}
	}
	t, state := load(store, server, sessions.ClientTicket)
	c := newClient(store, server, base, t)
	if state == nil || t.Chain >= maxChain || t.Misses >= maxMisses && t.Misses%retryEvery != 0 {
		return c
	}
	if c.offer, _ = tls.NewResumptionState(t.Label, state); c.offer != nil {
		c.Config.CurvePreferences = []tls.CurveID{tls.X25519}
	}
	return c
}

// Full returns a Client for a full handshake, to try after c has failed.
func (c *Client) Full(base *tls.Config) *Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return newClient(c.store, c.server, base, c.next)
}

func newClient(store *sessions.Store, server identity.ID, base *tls.Config, last ticket) *Client {
	c := &Client{Config: base.Clone(), store: store, server: server, next: last}
	c.Config.SessionTicketsDisabled, c.Config.ClientSessionCache, c.Config.Time = false, (*cache)(c), noClock
	return c
}

// Resuming reports whether c offers a ticket. It can then make no full
// handshake, for which it has no hybrid key share.
func (c *Client) Resuming() bool { return c.offer != nil }

// Address returns where the ticket came from. The servers of a cluster share
// an ID, but not their tickets.
func (c *Client) Address() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next.Address
}

// SetAddress says which server is being dialled.
func (c *Client) SetAddress(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next.Address = address
}

// Check is called once the server has spoken, which it does after sending its
// ticket. If Check fails, the connection must not be used.
func (c *Client) Check() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offer != nil && !c.replaced {
		return errNotReplaced
	}
	return nil
}

// A cache is a Client as a tls.ClientSessionCache.
type cache Client

func (c *cache) Get(string) (*tls.ClientSessionState, bool) { return c.offer, c.offer != nil }

func (c *cache) Put(_ string, session *tls.ClientSessionState) {
	label, state, err := session.ResumptionState()
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == nil || err != nil || c.replaced { // a server that sends many tickets must not wear the card
		return
	}
	next := ticket{Label: label, Address: c.next.Address}
	if c.offer != nil {
		next.Chain = c.next.Chain + 1
	} else if c.next.Label != nil {
		next.Misses = c.next.Misses + 1
	}
	c.replaced = next.save(c.store, c.server, sessions.ClientTicket, state) == nil
}
