package broker

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/edged/edged/crypto/identity"
)

// maxJoinRequest is the most bytes that someone who is not yet a member may send at once.
const maxJoinRequest = 4 << 10

// MaxRevocations is how many logins the servers can refuse. They are listed in
// the account's JWT, which NATS limits to 1 MiB.
const MaxRevocations = 11_000

// afterAnyClock, plus the account's version, is its time of issue. A
// server that starts, or meets another, keeps the account with the later time.
const afterAnyClock = 1 << 33

// A Seed is the secret of an Ed25519 key.
type Seed = [ed25519.SeedSize]byte

// An Authority issues a fleet's NATS accounts and users. It gives the seed of
// the key for each purpose. The servers get none of them but their own TLS key's.
type Authority func(purpose string) Seed

// nkey is a key in the form that NATS uses.
type nkey struct {
	nkeys.KeyPair
	public string
}

func newNkey(kind nkeys.PrefixByte, seed Seed) nkey {
	pair, _ := nkeys.FromRawSeed(kind, seed[:]) // fails only for an unknown kind
	return nkey{pair, publicNkey(kind, identity.FromSeed(seed).Public())}
}

func publicNkey(kind nkeys.PrefixByte, key identity.PublicKey) string {
	text, _ := nkeys.Encode(kind, key[:]) // likewise
	return string(text)
}

func (a Authority) operator() nkey { return newNkey(nkeys.PrefixByteOperator, a("operator")) }
func (a Authority) system() nkey   { return newNkey(nkeys.PrefixByteAccount, a("system account")) }
func (a Authority) account() nkey  { return newNkey(nkeys.PrefixByteAccount, a("account")) }
func (a Authority) enroller() nkey { return newNkey(nkeys.PrefixByteAccount, a("members")) }

// ServerID returns what clients pin the servers' certificate by.
func (a Authority) ServerID() identity.ID { return identity.FromSeed(a("tls")).ID() }

// A Login is a NATS user.
type Login struct {
	Name string // the replies to its requests come under this name
	JWT  string
	// Seed must serve no other purpose: a client signs whatever a server asks it to.
	Seed Seed
}

// Owner returns a user that may do anything within the fleet's account.
func (a Authority) Owner() (Login, error) { return a.user("owner", a.account()) }

func (a Authority) user(name string, account nkey) (Login, error) {
	seed := a(name + " user")
	token, err := jwt.NewUserClaims(newNkey(nkeys.PrefixByteUser, seed).public).Encode(account)
	return Login{name, token, seed}, err
}

// MemberJWT lets the holder of a login key use the subjects of one member.
func (a Authority) MemberJWT(id identity.ID, login identity.PublicKey) (string, error) {
	return scopedUser(id.String(), login, a.enroller(), a.account().public)
}

// scopedUser issues a user with the rights that the account gives to the signing key.
func scopedUser(name string, key identity.PublicKey, signer nkey, account string) (string, error) {
	claims := jwt.NewUserClaims(publicNkey(nkeys.PrefixByteUser, key))
	claims.Name, claims.IssuerAccount = name, account
	claims.SetScoped(true)
	return encode(claims, signer, func(c *jwt.ClaimsData) { c.ID = "" }) // which is 80 bytes of each login
}

// A JoinKey lets its holder log in and ask to join, and no more. It is much shorter than a user's JWT.
type JoinKey struct {
	Account identity.PublicKey
	Seed    Seed
}

// JoinKey returns the key that every token holds.
func (a Authority) JoinKey() JoinKey {
	return JoinKey{identity.FromSeed(a("account")).Public(), a("door")}
}

func (d JoinKey) signer() nkey { return newNkey(nkeys.PrefixByteAccount, d.Seed) }

// Login makes a new user that can only ask to join.
func (d JoinKey) Login() (Login, error) {
	key := identity.Generate()
	token, err := scopedUser("", key.Public(), d.signer(), publicNkey(nkeys.PrefixByteAccount, d.Account))
	return Login{publicNkey(nkeys.PrefixByteUser, key.Public()), token, key.Seed()}, err
}

// accountJWT describes the fleet's account, in which nothing expires.
func (a Authority) accountJWT(account Account) (string, error) {
	claims := jwt.NewAccountClaims(a.account().public)
	claims.Name = "edged"
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: cmp.Or(account.Storage, jwt.NoLimit), Streams: jwt.NoLimit, Consumer: jwt.NoLimit}

	members := jwt.NewUserScope()
	members.Key, members.Role = a.enroller().public, "member"
	members.Template.Pub.Allow, members.Template.Sub.Allow = memberRights("{{name()}}")
	members.Template.Subs = 256
	claims.SigningKeys.AddScopedSigner(members)

	visitors := jwt.NewUserScope()
	visitors.Key, visitors.Role = a.JoinKey().signer().public, "visitor"
	visitors.Template.Pub.Allow.Add(joinSubject)
	visitors.Template.Sub.Allow.Add(inboxPrefix("{{subject()}}") + ".>")
	visitors.Template.Subs, visitors.Template.Payload = 4, maxJoinRequest
	claims.SigningKeys.AddScopedSigner(visitors)

	claims.Revocations = jwt.RevocationList{}
	for _, login := range account.Revoked[:min(len(account.Revoked), MaxRevocations)] {
		claims.Revocations[publicNkey(nkeys.PrefixByteUser, login)] = math.MaxUint32 // whenever it was issued
	}
	issued := afterAnyClock + int64(account.Version)
	return encode(claims, a.operator(), func(c *jwt.ClaimsData) { c.IssuedAt, c.ID = issued, strconv.FormatInt(issued, 10) })
}

// encode is claims.Encode, but lets the caller amend what that fills in.
func encode(claims jwt.Claims, key nkey, amend func(*jwt.ClaimsData)) (string, error) {
	token, err := claims.Encode(key) // which also completes the claims
	if err != nil {
		return "", err
	}
	amend(claims.Claims())
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	header, _, _ := strings.Cut(token, ".")
	signed := header + "." + base64.RawURLEncoding.EncodeToString(payload)
	signature, err := key.Sign([]byte(signed))
	return signed + "." + base64.RawURLEncoding.EncodeToString(signature), err
}
