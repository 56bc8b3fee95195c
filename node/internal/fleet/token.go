package fleet

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/internal/fleet/broker"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
)

// tokenPrefix gives the version, and keeps a token from beginning like a flag.
const tokenPrefix = "edged1_"

// A token lets one gateway find the fleet, tell its owner from a stranger, and prove that it was invited.
type token struct {
	fleet    identity.ID
	servers  []string
	serverID identity.ID
	joinKey  broker.JoinKey
	invite   uint64
	secret   seal.Secret
}

func (t token) encode() (string, error) {
	secret := t.secret.Reveal()
	b, err := proto.Marshal(&fleetv1.Token{
		Fleet: t.fleet[:], Servers: t.servers, ServerId: t.serverID[:],
		Account: t.joinKey.Account[:], JoinSeed: t.joinKey.Seed[:], Invite: t.invite, Secret: secret[:],
	})
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(b), err
}

// parseToken reads a token, even one that a mail program has broken into lines.
func parseToken(text string) (token, error) {
	damaged := fmt.Errorf("%w: that is not a whole token; copy all that `edgectl fleet invite` printed, from %q on", ErrInvalid, tokenPrefix)
	text, ok := strings.CutPrefix(strings.Trim(strings.Join(strings.Fields(text), ""), "\ufeff"), tokenPrefix)
	b, err := base64.RawURLEncoding.DecodeString(text)
	end, m := len(b)-crc32.Size, new(fleetv1.Token)
	if !ok || err != nil || end < 0 || binary.BigEndian.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) || proto.Unmarshal(b[:end], m) != nil {
		return token{}, damaged
	}
	fleet, fleetErr := identity.IDFromBytes(m.GetFleet())
	serverID, serverErr := identity.IDFromBytes(m.GetServerId())
	account, accountErr := identity.ParsePublicKey(m.GetAccount())
	if fleetErr != nil || serverErr != nil || accountErr != nil || broker.CheckServers(m.GetServers()) != nil ||
		len(m.GetJoinSeed()) != len(broker.Seed{}) || len(m.GetSecret()) != seal.SecretSize {
		return token{}, damaged
	}
	return token{
		fleet: fleet, servers: m.GetServers(), serverID: serverID,
		joinKey: broker.JoinKey{Account: account, Seed: broker.Seed(m.GetJoinSeed())},
		invite:  m.GetInvite(), secret: seal.SecretFrom([seal.SecretSize]byte(m.GetSecret())),
	}, nil
}
