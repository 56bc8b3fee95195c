package node

import (
	"github.com/edged/edged/node/admin"
)

// Status is how things stand with a node.
type Status struct {
	QueuedFiles, QueuedBytes int64
	InboxFiles, InboxBytes   int64
	// LastArrival is the number to give [Node.Arrivals] in order to see only new files.
	LastArrival uint64
	Peers       []Peer    // by name
	Problems    []Problem // empty if nothing needs a person
}

// A Peer is a node that this one is paired with.
type Peer struct {
	Name, ID, Address string
	State             string // "connected", "idle", "relay", "unreachable", "cloned" or "evicted"
	Reason            string // for the last four, in words for a person
}

// A Problem is something that needs a person, as "edgectl status" shows it.
type Problem struct {
	Key    string // a kind, such as "disk", or a kind and a subject, as in "watch:/srv/camera"
	Text   string // what is wrong
	Advice string // what to do
}

// Status returns the node's queue, inbox, peers and problems.
func (n *Node) Status() (s Status, err error) {
	err = n.whileOpen(func() error {
		service := admin.Service{Node: n.daemon}
		res, err := service.GetStatus(n.life, nil)
		if err != nil {
			return err
		}
		s = Status{QueuedFiles: res.QueuedFiles, QueuedBytes: res.QueuedBytes, InboxFiles: res.InboxFiles, InboxBytes: res.InboxBytes, LastArrival: res.LastArrival}
		for _, p := range service.Peers() {
			s.Peers = append(s.Peers, Peer{p.Name, p.Id, p.Address, p.State, p.Reason})
		}
		for _, p := range res.Problems {
			s.Problems = append(s.Problems, Problem{p.Key, p.Text, p.Advice})
		}
		return nil
	})
	return s, err
}
