package daemon

import (
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// These types of the node's parts appear in its methods.
type (
	// A Peer is a node that this one is paired with.
	Peer = peers.Peer
	// PeerStats are what has been sent to a peer and received from it.
	PeerStats = peers.Stats
	// A Request asks for a file to be sent.
	Request = outbox.Request
	// A Transfer is the status of one file for one peer.
	Transfer = outbox.Status
	// Warning is one way in which a node can need a person.
	Warning = health.Warning
	// GatewayHealth is what is known of a node that reports to this one.
	GatewayHealth = monitor.Gateway
)

// ErrEvicted says that a peer is no longer trusted.
var ErrEvicted = peers.ErrEvicted
