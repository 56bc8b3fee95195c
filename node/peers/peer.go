package peers

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
)

// Why a peer may not be used, or added.
var (
	ErrUnknown = errors.New("unknown peer")
	ErrEvicted = errors.New("the peer is evicted")
	ErrExists  = errors.New("the peer exists")
	ErrInvalid = errors.New("invalid peer")
)

// A Peer is another node that the operator has paired with this one.
type Peer struct {
	Name      string        `json:"name"` // also its folder in the inbox
	ID        identity.ID   `json:"id"`
	Address   string        `json:"address,omitzero"` // HOST:PORT; empty if it must dial us
	Direction Direction     `json:"direction,omitzero"`
	Raw       bool          `json:"raw,omitzero"`     // send files uncoded, as on a LAN
	Model     codec.ModelID `json:"model,omitzero"`   // zero for the embedded model
	Witness   bool          `json:"witness,omitzero"` // its eviction notices count

	Points  int    `json:"points,omitzero"` // for false receipts
	Evicted bool   `json:"evicted,omitzero"`
	Reason  string `json:"reason,omitzero"` // for the eviction
	// Reinstated says that the operator has overruled an eviction. From then on, notices only warn.
	Reinstated bool `json:"reinstated,omitzero"`
}

// Direction says which way files may travel between this node and a peer.
type Direction uint8

// The directions, as this node sees them.
const (
	Both        Direction = iota
	SendOnly              // we send to the peer and take nothing from it
	ReceiveOnly           // we take files from the peer and send it none
)

// Sends reports whether this node may send to the peer.
func (d Direction) Sends() bool { return d != ReceiveOnly }

// Receives reports whether this node takes files from the peer.
func (d Direction) Receives() bool { return d != SendOnly }

// A name must do as a folder's name anywhere, and as a word on a command line.
var validName = regexp.MustCompile(`^[\pL\pN]([\pL\pM\pN._-]{0,61}[\pL\pM\pN])?$`)

func (p Peer) validate() error {
	if !validName.MatchString(p.Name) {
		return fmt.Errorf("%w: the name %q must be at most 63 letters and digits, with '.', '_' or '-' only between them", ErrInvalid, p.Name)
	}
	if p.ID.IsZero() {
		return fmt.Errorf("%w: it needs the ID that `edgectl id` prints there", ErrInvalid)
	}
	if p.Direction > ReceiveOnly {
		return fmt.Errorf("%w: there is no direction %d", ErrInvalid, p.Direction)
	}
	if p.Address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(p.Address)
	if n, _ := strconv.ParseUint(port, 10, 64); err != nil || host == "" || n == 0 || n > 65535 {
		return fmt.Errorf("%w: the address %q must be HOST:PORT", ErrInvalid, p.Address)
	}
	return nil
}
