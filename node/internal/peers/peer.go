package peers

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"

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
	Name         string        `json:"name"` // also its folder in the inbox
	ID           identity.ID   `json:"id"`
	Address      string        `json:"address,omitzero"` // HOST:PORT; empty if it must dial us
	Direction    Direction     `json:"direction,omitzero"`
	Raw          bool          `json:"raw,omitzero"`           // send files uncoded, as on a LAN
	Model        codec.ModelID `json:"model,omitzero"`         // zero for the embedded model
	Witness      bool          `json:"witness,omitzero"`       // its eviction notices count
	NoReferences bool          `json:"no_references,omitzero"` // code no file against earlier ones, either way

	Points  int    `json:"points,omitzero"` // for false receipts
	Evicted bool   `json:"evicted,omitzero"`
	Reason  string `json:"reason,omitzero"` // for the eviction
	// Reinstated says that the operator has overruled an eviction. From then on, notices only warn.
	Reinstated bool `json:"reinstated,omitzero"`

	Listing Listing `json:"listing,omitzero"`
}

// A Listing is what a fleet's roster last said of a peer.
type Listing struct {
	Paired    bool      `json:"paired,omitzero"` // by the roster, not by the operator
	Address   string    `json:"address,omitzero"`
	Direction Direction `json:"direction,omitzero"`
	Witness   bool      `json:"witness,omitzero"`
	Revoked   bool      `json:"revoked,omitzero"`
	Pardons   uint32    `json:"pardons,omitzero"`
}

// Pardon undoes an eviction and forgets the points.
func (p *Peer) Pardon() { p.Evicted, p.Reason, p.Points, p.Reinstated = false, "", 0, true }

// Direction says which way files may travel between this node and a peer.
type Direction uint8

// The directions, as this node sees them.
const (
	Both        Direction = iota
	SendOnly              // we send to the peer and take nothing from it
	ReceiveOnly           // we take files from the peer and send it none
	Neither               // no files travel, as with a fleet's witness
)

// Sends reports whether this node may send to the peer.
func (d Direction) Sends() bool { return d == Both || d == SendOnly }

// Receives reports whether this node takes files from the peer.
func (d Direction) Receives() bool { return d == Both || d == ReceiveOnly }

// A name must do as a folder's name anywhere, and as a word on a command line.
// A regular expression for this would slow each start of a small board.
func validName(name string) bool {
	runes := []rune(name)
	for i, r := range runes {
		between := i > 0 && i < len(runes)-1 && strings.ContainsRune("._-", r)
		if !unicode.IsLetter(r) && !unicode.IsNumber(r) && (i == 0 || !unicode.IsMark(r)) && !between {
			return false
		}
	}
	return len(runes) > 0 && len(runes) <= 63
}

// CheckName says what is wrong with a name for a peer.
func CheckName(name string) error {
	if !validName(name) {
		return fmt.Errorf("%w: the name %q must be at most 63 letters and digits, with '.', '_' or '-' only between them", ErrInvalid, name)
	}
	return nil
}

func (p Peer) validate() error {
	if err := CheckName(p.Name); err != nil {
		return err
	}
	if p.ID.IsZero() {
		return fmt.Errorf("%w: it needs the ID that `edgectl id` prints there", ErrInvalid)
	}
	if p.Direction > Neither {
		return fmt.Errorf("%w: there is no direction %d", ErrInvalid, p.Direction)
	}
	return CheckAddress(p.Address)
}

// CheckAddress says what is wrong with an address for a peer, which may be empty.
func CheckAddress(address string) error {
	if address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(address)
	if n, _ := strconv.ParseUint(port, 10, 64); err != nil || host == "" || n == 0 || n > 65535 {
		return fmt.Errorf("%w: the address %q must be HOST:PORT", ErrInvalid, address)
	}
	return nil
}
