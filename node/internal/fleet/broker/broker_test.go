package broker_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/fleet/broker"
)

const intake = "$JS.EVENT.EDGED."

func TestMain(m *testing.M) {
	fleettest.Main()
	suite.RunInMemory(m)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func retry(t testing.TB, try func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if err := try(); err == nil || time.Since(start) > 3*time.Minute {
			must(t, err)
			return
		}
	}
}

func authority(name string) broker.Authority {
	return func(purpose string) broker.Seed { return sha256.Sum256([]byte(name + purpose)) }
}

// A site is a fleet's servers, with the owner connected and the buckets made.
type site struct {
	t         testing.TB
	authority broker.Authority
	dialer    broker.Dialer
	servers   []*fleettest.Server
	owner     *broker.Conn
}

func newSite(t testing.TB, servers int) *site {
	s := &site{t: t, authority: authority("ours")}
	s.dialer = broker.Dialer{
		Servers: fleettest.Addresses(servers), ServerID: s.authority.ServerID(), Config: config.Default(), Log: slog.New(slog.DiscardHandler),
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
	files, err := s.authority.ServerFiles(s.dialer.Servers, broker.Account{})
	must(t, err)
	s.servers = fleettest.Start(t, files, servers)
	login, err := s.authority.Owner()
	must(t, err)
	s.owner = s.connect(login)
	retry(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		return s.owner.MakeBuckets(ctx)
	})
	return s
}

func (s *site) connect(login broker.Login) (c *broker.Conn) {
	retry(s.t, func() (err error) {
		c, err = s.dialer.Connect(s.t.Context(), login)
		return err
	})
	return c
}

// member makes a mailbox, and a login for it.
func (s *site) member() (identity.ID, broker.Login) {
	id, key := identity.Generate().ID(), identity.Generate()
	token, err := s.authority.MemberJWT(id, key.Public())
	must(s.t, err)
	retry(s.t, func() error { return s.owner.MakeMailbox(s.t.Context(), id, 1e9) })
	return id, broker.Login{Name: id.String(), JWT: token, Seed: key.Seed()}
}

// client logs in with a plain NATS client, which can ask for anything.
func (s *site) client(login broker.Login) (nc *nats.Conn, complaints <-chan error) {
	pinned, err := identity.Generate().ClientTLS(s.dialer.ServerID)
	must(s.t, err)
	key, err := nkeys.FromRawSeed(nkeys.PrefixByteUser, login.Seed[:])
	must(s.t, err)
	errs := make(chan error, 100)
	nc, err = nats.Connect(s.dialer.Servers[0], nats.Secure(pinned), nats.TLSHandshakeFirst(), nats.Timeout(time.Minute),
		nats.UserJWT(func() (string, error) { return login.JWT, nil }, key.Sign), nats.CustomInboxPrefix("in."+login.Name),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { errs <- err }))
	must(s.t, err)
	s.t.Cleanup(nc.Close)
	return nc, errs
}

// entries is a broker.Reader that stops at the end of the stream.
type entries []broker.Entry

func (e *entries) Reset()          {}
func (e *entries) CaughtUp() error { return io.EOF }

func (e *entries) Take(_ context.Context, entry broker.Entry) error {
	*e = append(*e, entry)
	return nil
}

func (s *site) read(source broker.Source) (all entries) {
	if err := s.owner.Follow(s.t.Context(), source, new(broker.Cursor), &all); !errors.Is(err, io.EOF) {
		s.t.Fatal(err)
	}
	return all
}

func TestLoginsReachOnlyTheirOwnSubjects(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	id, member := s.member()
	other, _ := s.member()
	visitor, err := s.authority.JoinKey().Login()
	must(t, err)
	names := strings.NewReplacer("ME", id.String(), "OTHER", other.String())
	publish := []string{
		intake + "mail.ME.OTHER.f", intake + "mail.OTHER.ME.another", intake + "$KV.keys.OTHER",
		intake + "$KV.health.OTHER", "$JS.API.DIRECT.GET.KV_health", "$JS.API.DIRECT.GET.KV_health.$KV.health.OTHER",
		intake + "$KV.roster.notice.OTHER", intake + "$KV.roster.member.ME", intake + "$KV.roster.policy",
		"$JS.API.DIRECT.GET.mail_OTHER", "$JS.API.STREAM.PURGE.mail_OTHER", "$JS.API.STREAM.INFO.mail_OTHER", "$JS.API.STREAM.UPDATE.mail_ME",
		"$JS.API.STREAM.PURGE.KV_roster", "$JS.API.STREAM.DELETE.KV_roster", "$JS.API.CONSUMER.CREATE.mail_OTHER", "$JS.API.STREAM.CREATE.mine",
		"$SYS.REQ.CLAIMS.UPDATE", "in.OTHER.reply", "news.KV_roster.policy",
	}
	subscribe := []string{">", intake + "mail.OTHER.>", "news.mail_OTHER.>", "in.OTHER.>", "in.owner.>", "knock"}
	for _, c := range []struct {
		login              broker.Login
		publish, subscribe []string
	}{
		{member, append(publish, "knock"), subscribe},
		{visitor, append(publish, intake+"mail.OTHER.ME.f", "$JS.API.DIRECT.GET.KV_roster"), append(subscribe, "news.KV_roster.>", "in.ME.>")},
	} {
		nc, complaints := s.client(c.login)
		forbidden := func(subject string, use func(string) error) {
			must(t, use(names.Replace(subject)))
			select {
			case err := <-complaints:
				if !errors.Is(err, nats.ErrPermissionViolation) {
					t.Errorf("%s: %v", subject, err)
				}
			case <-time.After(time.Minute):
				t.Fatalf("%s is open to %s", subject, c.login.Name)
			}
		}
		for _, subject := range c.publish {
			forbidden(subject, func(s string) error { return nc.Publish(s, nil) })
		}
		for _, subject := range c.subscribe {
			forbidden(subject, func(s string) error { _, err := nc.SubscribeSync(s); return err })
		}
	}
}

func TestAWriterCannotHarmOthersEntries(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, 1), t.Context()
	id, login := s.member()
	other, _ := s.member()
	_, err := s.owner.Put(ctx, broker.Roster, "policy", []byte("the owner's"))
	must(t, err)
	nc, _ := s.client(login)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute))
	must(t, err)
	own := intake + "$KV.roster.notice." + id.String()

	if _, err := js.PublishMsg(ctx, &nats.Msg{Subject: own, Header: nats.Header{"Nats-Rollup": {"all"}}}); err == nil {
		t.Error("a member may purge the roster")
	}
	// Nor may a member have the server write where it cannot, by asking for a reply there.
	for request, body := range map[string][]byte{
		"$JS.API.STREAM.INFO.KV_roster": nil, "$JS.API.DIRECT.GET.KV_roster": []byte(`{"seq":1}`),
		intake + "mail." + id.String() + "." + id.String() + ".f": nil,
	} {
		for _, subject := range []string{"$KV.roster.policy", "$KV.keys." + other.String(), "mail." + other.String() + "." + other.String() + ".f"} {
			must(t, nc.PublishRequest(request, subject, body))
			must(t, nc.PublishRequest(request, intake+subject, body))
		}
		_, err := nc.Request(request, body, time.Minute) // This reply comes after those.
		must(t, err)
	}
	// Headers that pass for the server's must not move a reader's cursor, or end its batch.
	_, err = js.PublishMsg(ctx, &nats.Msg{Subject: own, Header: nats.Header{
		"Nats-Sequence": {"999"}, "Nats-Last-Sequence": {"7"}, "Nats-Subject": {"$KV.roster.policy"}, "Status": {"404"},
	}})
	must(t, err)

	got := s.read(broker.Roster.Source())
	if len(got) != 2 || !bytes.Equal(got[0].Value, []byte("the owner's")) || got[1].Seq != 2 || got[1].Key != "notice."+id.String() {
		t.Errorf("the roster's bucket has %v", got)
	}
	// What the member may write is stored after any of those replies, and must be the first in its stream.
	for _, subject := range []string{"$KV.keys." + id.String(), "mail." + other.String() + "." + id.String() + ".f"} {
		ack, err := js.Publish(ctx, intake+subject, nil)
		if must(t, err); ack.Sequence != 1 {
			t.Errorf("the member has written %d entries to %s in another's name", ack.Sequence-1, ack.Stream)
		}
	}
}

func TestAMemberLooksAgainAfterAnElection(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	id, login := s.member()
	c, looks := s.connect(login), make(chan struct{}, 100)
	reader := counter{func() { looks <- struct{}{} }, func() {}}
	go func() {
		for t.Context().Err() == nil { // as a member does, since the leader may not be ready
			_ = c.Follow(t.Context(), broker.Mailbox(id), new(broker.Cursor), reader)
		}
	}()
	<-looks
	owner, err := s.authority.Owner()
	must(t, err)
	nc, _ := s.client(owner)
	retry(t, func() error {
		_, err := nc.Request("$JS.API.STREAM.LEADER.STEPDOWN.mail_"+id.String(), nil, 5*time.Second)
		select {
		case <-looks:
			return nil
		case <-time.After(2 * time.Second):
			return errors.Join(errors.New("the member has not looked"), err)
		}
	})
}

func TestAnyClientCanReadABucket(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	_, err := s.owner.Put(t.Context(), broker.Roster, "policy", []byte("sealed"))
	must(t, err)
	login, err := s.authority.Owner()
	must(t, err)
	nc, _ := s.client(login)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute))
	must(t, err)
	bucket, err := js.KeyValue(t.Context(), "roster")
	must(t, err)
	if entry, err := bucket.Get(t.Context(), "policy"); err != nil || string(entry.Value()) != "sealed" {
		t.Errorf("got %v and %v", entry, err)
	}
}

func TestStrangersAreRefusedBothWays(t *testing.T) {
	t.Parallel()
	s, stranger := newSite(t, 1), authority("theirs")
	login, err := stranger.Owner()
	must(t, err)
	if _, err := s.dialer.Connect(t.Context(), login); !errors.Is(err, broker.ErrRefused) || !strings.Contains(err.Error(), "refuses this node") {
		t.Errorf("another fleet's owner got %v", err)
	}
	_, login = s.member()
	s.dialer.ServerID = stranger.ServerID()
	if _, err := s.dialer.Connect(t.Context(), login); !errors.Is(err, broker.ErrRefused) || !strings.Contains(err.Error(), "not this fleet's") {
		t.Errorf("at another fleet's server, a member got %v", err)
	}
}

func TestServerAddresses(t *testing.T) {
	t.Parallel()
	for servers, ok := range map[string]bool{
		"nats.example.com:4222": true, "[2001:db8::1]:4222": true, "a:1 b:1 c:1": true,
		"": false, "a:1 b:1": false, "a:1 a:1 b:1": false, "a": false, ":4222": false, "0.0.0.0:4222": false,
		"a:0": false, "a:65000": false, "nats://a:4222": false, `a"}:4222`: false, "a,b:4222": false,
	} {
		if err := broker.CheckServers(strings.Fields(servers)); (err == nil) != ok {
			t.Errorf("%q: %v", servers, err)
		}
	}
}

func TestEveryServerSyncsWhatItAcknowledges(t *testing.T) {
	t.Parallel()
	for _, servers := range [][]string{{"a:4222"}, {"a:4222", "b:4222", "c:4222"}} {
		files, err := broker.Authority(func(purpose string) broker.Seed { return sha256.Sum256([]byte(purpose)) }).ServerFiles(servers, broker.Account{})
		if err != nil {
			t.Fatal(err)
		}
		for i := range servers {
			if !strings.Contains(files[broker.ConfigFile(i)], "\n  sync_interval: always") {
				t.Errorf("server %d of %d does not sync each write", i+1, len(servers))
			}
		}
	}
}
